#include "postgres.h"

#include "access/table.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "log/backlog.h"
#include "log/chunks.h"
#include "log/ring.h"
#include "storage/catalog.h"
#include "storage/locks.h"
#include "util/settings.h"

/* One segment is being filled and one is waiting to be emptied. */
#define SEGMENTS_PER_RETENTION (SEGMENT_COUNT - 2)

static bool
edge_older_than(int segment, bool newest, Duration age)
{
	pg_uuid_t log_id;

	return log_segment_edge(segment, newest, &log_id) &&
		   log_id_time(&log_id) <= GetCurrentTimestamp() - age;
}

/* Moves on to an empty segment when it is time; if there is none, the current one grows. */
int
ring_choose_segment(int current)
{
	if (!edge_older_than(current, false, setting_retention / SEGMENTS_PER_RETENTION))
		return current;
	for (int step = 1; step < SEGMENT_COUNT; step++)
	{
		int segment = (current + step) % SEGMENT_COUNT;
		pg_uuid_t log_id;

		if (!log_segment_edge(segment, false, &log_id))
			return segment;
	}
	return current;
}

/* The segments, as bits, whose rows all come at or before the ordinal, as a new snapshot shows. */
static uint32
keep_expired(uint32 segments, int64 through)
{
	Snapshot now = RegisterSnapshot(GetLatestSnapshot());
	Spans later = chunks_positions_after(now, through);

	for (int i = 0; i < SEGMENT_COUNT; i++)
		if ((segments & 1U << i) && backlog_any_row(now, i, &later))
			segments &= ~(1U << i);
	UnregisterSnapshot(now);
	return segments;
}

static uint32
old_segments(int current)
{
	uint32 segments = 0;

	for (int i = 0; i < SEGMENT_COUNT; i++)
		if (i != current && edge_older_than(i, true, setting_retention))
			segments |= 1U << i;
	return segments;
}

/* The last ordinal that is past retention, if truncating up to there would empty a segment. */
int64
ring_expired_through(int current)
{
	uint32 segments = old_segments(current);

	if (segments == 0)
		return NOTHING_EXPIRED;

	int64 expired =
		chunks_last_ordinal_before(GetActiveSnapshot(), GetCurrentTimestamp() - setting_retention);
	int64 retained_after = chunks_retained_after(GetActiveSnapshot());
	int64 through = Max(expired, retained_after);

	return keep_expired(segments, through) ? through : NOTHING_EXPIRED;
}

static bool
try_lock(int segment)
{
	if (!ConditionalLockRelationOid(catalog()->segments[segment], AccessExclusiveLock))
		return false;

	Relation table = table_open(catalog()->segments[segment], NoLock);
	Oid toast = table->rd_rel->reltoastrelid; /* autovacuum locks it separately */

	table_close(table, NoLock);
	return ConditionalLockRelationOid(toast, AccessExclusiveLock);
}

/* Once nobody else has a segment open, a new snapshot shows all that will ever be in it. */
uint32
ring_lock_expired(int current, int64 through, bool *any_busy)
{
	uint32 expired = keep_expired(old_segments(current), through);
	uint32 locked = 0;

	for (int i = 0; i < SEGMENT_COUNT; i++)
		if ((expired & 1U << i) && try_lock(i))
			locked |= 1U << i;
	*any_busy = locked != expired;
	return keep_expired(locked, through);
}

void
ring_truncate(uint32 segments, int64 through)
{
	static Statement query = {"SELECT saga_outbox.truncate_segment($1, $2)", {INT4OID, INT8OID}};

	for (int i = 0; i < SEGMENT_COUNT; i++)
	{
		if (!(segments & 1U << i))
			continue;
		Assert(table_is_locked(catalog()->segments[i], AccessExclusiveLock));
		query_run(&query, ARGUMENTS(argument(Int32GetDatum(i)), argument(Int64GetDatum(through))));
	}
}
