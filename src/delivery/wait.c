/*
 * The loop behind outbox_wait().  It is in C to take a new snapshot for each look, whatever the
 * caller's isolation level.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "log/backlog.h"
#include "shared/session.h"
#include "storage/catalog.h"
#include "util/duration.h"

#define FIRST_PAUSE MILLISECONDS(1)
#define LONGEST_PAUSE MILLISECONDS(20)
#define LONGEST_REST MILLISECONDS(500)

/* What saga_outbox.wait_status() returns. */
typedef enum WaitStatus
{
	WAIT_DELIVERED,
	WAIT_PENDING,
	WAIT_SCHEDULED, /* a due message has not entered the log yet */
	WAIT_DEAD_LETTER,
} WaitStatus;

static Datum
committed_positions(void)
{
	Spans future = backlog_future_positions();
	Spans past = spans_complement(&future, FIRST_POSITION, POSITION_END);

	return spans_to_datum(&past);
}

/* await_delivery(sink ids, timeout) */
PG_FUNCTION_INFO_V1(saga_outbox_await_delivery);
Datum
saga_outbox_await_delivery(PG_FUNCTION_ARGS)
{
	session_check_may_wait("outbox_wait");

	Instant deadline = clock_now() + duration_from_interval(PG_GETARG_INTERVAL_P(1));
	Datum started = TimestampTzGetDatum(GetCurrentTimestamp());
	Datum positions = 0;
	bool target_complete = false;
	FmgrInfo look;

	fmgr_info(catalog_function("wait_status"), &look);
	for (Duration pause = FIRST_PAUSE;; pause = Min(pause * 3 / 2, LONGEST_PAUSE))
	{
		Instant began = clock_now();

		session_sync(deadline);
		PushActiveSnapshot(GetLatestSnapshot());

		/* Taken after the snapshot, so it has every delayed message that the look misses. */
		if (!target_complete)
			positions = committed_positions();

		WaitStatus status =
			DatumGetInt32(FunctionCall3(&look, PG_GETARG_DATUM(0), positions, started));

		PopActiveSnapshot();
		if (status == WAIT_DELIVERED || status == WAIT_DEAD_LETTER || clock_now() >= deadline)
			PG_RETURN_BOOL(status == WAIT_DELIVERED);
		target_complete = status != WAIT_SCHEDULED;

		/* With thousands of sinks a look is real work, for the dispatcher too. */
		Duration rest = pause == LONGEST_PAUSE ? Min(4 * (clock_now() - began), LONGEST_REST) : 0;

		clock_sleep_until(Min(deadline, clock_now() + Max(pause, rest)));
	}
}
