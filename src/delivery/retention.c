#include "postgres.h"

#include "delivery/retention.h"
#include "delivery/sink.h"
#include "log/ring.h"
#include "log/scan.h"
#include "storage/catalog.h"
#include "storage/locks.h"
#include "util/fault.h"
#include "util/settings.h"

#define IDLE_INTERVAL SECONDS(1)
#define BUSY_INTERVAL MILLISECONDS(250)
#define LONGEST_PRUNE_INTERVAL SECONDS(60)

/*
 * pg_dump takes its snapshot before its locks.  A truncation in between would leave it with sinks
 * that still need rows which it no longer finds, so a settled segment is left alone for a while.
 */
#define LONGEST_GRACE SECONDS(600)

int64 evict_through = NOTHING_EXPIRED; /* fixed for a while, so that sinks can reach it */
static Instant truncate_at;
static Instant prune_at;
static Duration planned_retention;
static Duration planned_idempotency_retention;

static void
plan(int64 ordinal)
{
	evict_through = ordinal;
	truncate_at = NEVER;
}

/* Asks the tables, which also know of sinks that were created a moment ago. */
static bool
sinks_have_settled(void)
{
	static Statement query = {
		"SELECT FROM saga_outbox.progress WHERE ordinal < $1"
		" OR NOT unsettled <@ (SELECT saga_outbox.positions_after($1)) LIMIT 1",
		{INT8OID}};

	return query_run(&query, ARGUMENTS(argument(Int64GetDatum(evict_through)))) == 0;
}

/* Rounds lock all segments, and those of many followers would seldom leave a moment free. */
void
retention_give_way(void)
{
	if (!registry_is_leader())
		lock_acquire(LOCK_SPACE_TRUNCATION, 0, ShareLock, true);
}

static void
work_towards_truncation(int current_segment, Instant now)
{
	Duration grace = Min(setting_retention / 10, LONGEST_GRACE);
	bool any_busy;

	if (!sinks_have_settled())
		return;
	truncate_at = Min(truncate_at, now + grace);
	if (now < truncate_at)
		return;
	lock_acquire(LOCK_SPACE_TRUNCATION, 0, ExclusiveLock, true);

	uint32 locked = ring_lock_expired(current_segment, evict_through, &any_busy);

	if (locked != 0 && sinks_have_settled())
	{
		ring_truncate(locked, evict_through);
		FAULT_POINT("log_truncated");
	}

	/* A segment that stays locked must not hold up those that expire after it. */
	if (!any_busy || now >= truncate_at + grace)
		plan(NOTHING_EXPIRED);
}

static int64
lowest_position_in_log(void)
{
	int64 lowest = POSITION_END;
	pg_uuid_t log_id;

	for (int i = 0; i < SEGMENT_COUNT; i++)
		if (log_segment_edge(i, false, &log_id))
			lowest = Min(lowest, log_id_position(&log_id));
	return lowest;
}

/* Deletes some rows of the tables that are not in the ring; true if there are more. */
static bool
prune(void)
{
	static Statement query = {
		"SELECT greatest(saga_outbox.prune($1, $2), saga_outbox.prune_sagas($1, $3))",
		{TIMESTAMPTZOID, INT8OID, TIMESTAMPTZOID}};
	TimestampTz now = GetCurrentTimestamp();

	query_run(&query, ARGUMENTS(argument(TimestampTzGetDatum(now - setting_retention)),
								argument(Int64GetDatum(lowest_position_in_log())),
								{TimestampTzGetDatum(now - setting_idempotency_retention),
								 setting_idempotency_retention == NEVER}));
	return DatumGetBool(query_datum(0, 0));
}

Instant
retention_run(LogFacts *facts, Instant now)
{
	if (planned_retention != setting_retention ||
		planned_idempotency_retention != setting_idempotency_retention)
	{
		plan(NOTHING_EXPIRED);
		prune_at = now;
		planned_retention = setting_retention;
		planned_idempotency_retention = setting_idempotency_retention;
	}

	facts->segment = ring_choose_segment(facts->segment);
	if (evict_through == NOTHING_EXPIRED)
		plan(ring_expired_through(facts->segment));
	facts->expiring_ordinal = evict_through;

	bool truncating = evict_through != NOTHING_EXPIRED;

	if (truncating)
		work_towards_truncation(facts->segment, now);
	if (now >= prune_at && !prune())
		prune_at = now + Min(Min(setting_retention, setting_idempotency_retention) / 100 + 1,
							 LONGEST_PRUNE_INTERVAL);
	if (now >= prune_at)
		return now + MILLISECONDS(10);
	return now + (truncating ? BUSY_INTERVAL : IDLE_INTERVAL);
}
