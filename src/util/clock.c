#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "util/clock.h"

Instant
clock_from_wall(TimestampTz at)
{
	TimestampTz now = GetCurrentTimestamp();

	if (at == NEVER)
		return NEVER;
	return clock_now() + (at > now ? Min(at - now, NEVER / 2) : 0);
}

TimestampTz
clock_to_wall(Instant at)
{
	return at == NEVER ? NEVER : GetCurrentTimestamp() + (at - clock_now());
}

/* Returns early when the process's latch is set. */
void
clock_sleep_until(Instant at)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, clock_ms_until(at),
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
