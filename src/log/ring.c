#include "postgres.h"

#include "access/table.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "log/backlog.h"
#include "log/batches.h"
#include "log/ring.h"
#include "util/catalog.h"
#include "util/settings.h"

/* One segment is being filled and one is waiting to be emptied. */
#define SEGMENTS_PER_RETENTION (SEGMENT_COUNT - 2)

static bool
edge_older_than(int segment, bool newest, Duration age)
{
	pg_uuid_t slot;

	return log_segment_edge(segment, newest, &slot) &&
		   slot_time(&slot) <= GetCurrentTimestamp() - age;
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
		pg_uuid_t slot;

		if (!log_segment_edge(segment, false, &slot))
			return segment;
	}
	return current;
}

static bool
holds_later_message(Snapshot snapshot, const Expiry *expiry)
{
	Spans later = batches_positions_after(snapshot, expiry->through);

	return backlog_any_row(snapshot, expiry->segment, &later);
}

/* Oldest first: that is the one after the current one, unless it was passed over. */
Expiry
ring_find_expired(Snapshot snapshot, int current)
{
	for (int step = 1; step < SEGMENT_COUNT; step++)
	{
		Expiry expiry = {(current + step) % SEGMENT_COUNT};

		if (!edge_older_than(expiry.segment, true, setting_retention))
			continue;

		int64 expired =
			batches_last_ordinal_before(snapshot, GetCurrentTimestamp() - setting_retention);
		int64 retained_after = batches_retained_after(snapshot);

		expiry.through = Max(expired, retained_after);
		if (!holds_later_message(snapshot, &expiry))
			return expiry;
	}
	return (Expiry){NO_SEGMENT};
}

/* Once nobody else has the segment open, a new snapshot shows all that will ever be in it. */
RingLock
ring_try_lock(const Expiry *expiry)
{
	Oid segment = catalog()->segments[expiry->segment];

	if (!ConditionalLockRelationOid(segment, AccessExclusiveLock))
		return RING_BUSY;

	Relation table = table_open(segment, NoLock);
	Oid toast = table->rd_rel->reltoastrelid; /* autovacuum locks it separately */

	table_close(table, NoLock);
	if (!ConditionalLockRelationOid(toast, AccessExclusiveLock))
		return RING_BUSY;

	Snapshot now = RegisterSnapshot(GetLatestSnapshot());
	bool expired = !holds_later_message(now, expiry);

	UnregisterSnapshot(now);
	return expired ? RING_EXPIRED : RING_NOT_EXPIRED;
}

void
ring_truncate(const Expiry *expiry)
{
	static Statement query = {"SELECT saga_outbox.truncate_segment($1, $2)", {INT4OID, INT8OID}};

	query_run(&query, ARGUMENTS(argument(Int32GetDatum(expiry->segment)),
								argument(Int64GetDatum(expiry->through))));
}
