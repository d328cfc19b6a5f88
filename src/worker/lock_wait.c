#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "shared/scheduler.h"
#include "worker/lock_wait.h"

#define TICK_MS 10

/* Ordinary contention for a row is over sooner.  After one call has given way, the next will too.
 */
#define USUAL_PATIENCE MILLISECONDS(50)
#define SHORT_PATIENCE MILLISECONDS(5)
#define URGENT_PATIENCE MILLISECONDS(400)

#define SHORTEST_PAUSE MILLISECONDS(10)
#define LONGEST_PAUSE SECONDS(1)

typedef enum LockWaitEnd
{
	LOCK_WAIT_NONE,
	LOCK_WAIT_GAVE_WAY,
	LOCK_WAIT_TIMED_OUT, /* the attempt's time has run out, counted from its first call */
} LockWaitEnd;

typedef struct Watch
{
	Instant began_at;
	Instant time_out_at;
	Duration patience;
	uint64 wait_start; /* tells one wait from the next */
	Instant waiting_since;
	LockWaitEnd end;
} Watch;

static TimeoutId timer = MAX_TIMEOUTS;
static volatile Watch watch;
static bool gave_way_last;

/* Work that the function has done would be lost, so it may wait for as long as that took. */
static Duration
patience_under(Pressure pressure)
{
	Duration patience = Max(watch.patience, watch.waiting_since - watch.began_at);

	return pressure == PRESSURE_NONE   ? NEVER
		   : pressure == PRESSURE_SOME ? patience
									   : Min(patience, URGENT_PATIENCE);
}

/* This runs in a signal handler. */
static void
on_tick(void)
{
	if (proc_exit_inprogress)
		return;

	uint64 wait_start = MyProc->waitLock ? pg_atomic_read_u64(&MyProc->waitStart) : 0;
	Instant now = clock_now();

	if (wait_start != watch.wait_start)
		watch.waiting_since = now;
	watch.wait_start = wait_start;
	if (wait_start == 0)
		return;
	if (now >= watch.time_out_at)
		watch.end = LOCK_WAIT_TIMED_OUT;
	else if (now - watch.waiting_since >= patience_under(scheduler_pressure()))
		watch.end = LOCK_WAIT_GAVE_WAY;
	else
		return;
	QueryCancelPending = InterruptPending = true;
}

void
lock_wait_watch(Duration waited, Duration timeout)
{
	Instant now = clock_now();
	Duration patience = gave_way_last ? SHORT_PATIENCE : USUAL_PATIENCE;

	/* Or a row that is passed from one transaction to the next would never be got. */
	if (waited > 0 && scheduler_allow_long_wait())
		patience = Max(USUAL_PATIENCE, waited / 2);

	/* The first call has the statement's time-out. */
	watch = (Watch){now, waited > 0 ? now + timeout - waited : NEVER, patience};
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, on_tick);
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS),
						 TICK_MS);
}

static void
stop_timer(void)
{
	if (timer != MAX_TIMEOUTS)
		disable_timeout(timer, false);
	if (watch.end != LOCK_WAIT_NONE)
		QueryCancelPending = false;
	gave_way_last = watch.end == LOCK_WAIT_GAVE_WAY;
}

void
lock_wait_stop(void)
{
	stop_timer();
	if (watch.end != LOCK_WAIT_NONE)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("canceling a wait for a lock"));
}

bool
lock_wait_gave_way(ErrorData *error)
{
	stop_timer();
	if (watch.end == LOCK_WAIT_TIMED_OUT)
	{
		error->sqlerrcode = ERRCODE_QUERY_CANCELED;
		error->message = "canceling statement due to timeout while waiting for a lock";
	}
	watch.end = LOCK_WAIT_NONE;
	return gave_way_last;
}

Duration
lock_wait_pause(Duration waited)
{
	return Min(Max(waited / 4, SHORTEST_PAUSE), LONGEST_PAUSE);
}
