#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "log/backlog.h"
#include "log/chunks.h"

static bool
note_committed(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		spans_add(arg, position, position + 1);
	return true;
}

/* Every position at which a message may be committed from this moment on. */
Spans
backlog_future_positions(void)
{
	/* A table that pg_repack rewrites while we wait for it would hide rows from an earlier
	 * snapshot. */
	LogScan *locks = log_scan_begin(GetActiveSnapshot(), ALL_SEGMENTS);
	Snapshot now = RegisterSnapshot(GetLatestSnapshot());
	Spans unsequenced = chunks_positions_after(now, chunks_last(now).last_ordinal);
	Spans past = spans_complement(&unsequenced, FIRST_POSITION, POSITION_END);

	log_visit(now, ALL_SEGMENTS, &unsequenced, note_committed, &past);
	UnregisterSnapshot(now);
	log_scan_end(locks);
	spans_sort(&past);
	return spans_complement(&past, FIRST_POSITION, POSITION_END);
}

static bool
note_found(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	*(bool *) arg = true;
	return false;
}

bool
backlog_any_row(Snapshot snapshot, int segment, const Spans *positions)
{
	bool found = false;

	log_visit(snapshot, segment, positions, note_found, &found);
	return found;
}

PG_FUNCTION_INFO_V1(saga_outbox_future_positions);
Datum
saga_outbox_future_positions(PG_FUNCTION_ARGS)
{
	Spans positions = backlog_future_positions();

	return spans_to_datum(&positions);
}
