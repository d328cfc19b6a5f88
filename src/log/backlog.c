#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "log/backlog.h"
#include "log/batches.h"
#include "log/filter.h"
#include "util/arguments.h"

typedef struct Tally
{
	Filter filter;
	MemoryContext row_context;
	int64 at_most;
	int64 count;
	TimestampTz oldest;
} Tally;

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
	Snapshot now = RegisterSnapshot(GetLatestSnapshot());
	Spans unsequenced = batches_positions_after(now, batches_last(now).last_ordinal);
	Spans past = spans_complement(&unsequenced, FIRST_POSITION, POSITION_END);

	log_visit(now, ALL_SEGMENTS, &unsequenced, note_committed, &past);
	UnregisterSnapshot(now);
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

static bool
count_row(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	Tally *tally = arg;
	MemoryContext caller = MemoryContextSwitchTo(tally->row_context);
	Row row;

	log_scan_deform(scan, tuple, &row);
	if (filter_takes(&tally->filter, &row))
	{
		tally->count++;
		tally->oldest = Min(tally->oldest, row_due_at(&row));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(tally->row_context);
	return tally->count < tally->at_most;
}

PG_FUNCTION_INFO_V1(saga_outbox_future_positions);
Datum
saga_outbox_future_positions(PG_FUNCTION_ARGS)
{
	Spans positions = backlog_future_positions();

	return spans_to_datum(&positions);
}

/* tally(positions, topics, match_headers, at_most): how many such messages, and since when. */
PG_FUNCTION_INFO_V1(saga_outbox_tally);
Datum
saga_outbox_tally(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 0, "positions");
	require_argument(fcinfo, 1, "topics");

	Spans positions = spans_from_datum(PG_GETARG_DATUM(0));
	Tally tally = {
		.filter =
			filter_make(PG_GETARG_ARRAYTYPE_P(1), PG_ARGISNULL(2) ? NULL : PG_GETARG_JSONB_P(2)),
		.row_context = AllocSetContextCreate(CurrentMemoryContext, "row", ALLOCSET_SMALL_SIZES),
		.at_most = PG_ARGISNULL(3) ? PG_INT64_MAX : PG_GETARG_INT64(3),
		.oldest = DT_NOEND,
	};
	TupleDesc columns;

	if (positions.count > 0)
		log_visit(GetActiveSnapshot(), ALL_SEGMENTS, &positions, count_row, &tally);
	MemoryContextDelete(tally.row_context);

	Datum values[] = {Int64GetDatum(tally.count), TimestampTzGetDatum(tally.oldest)};
	bool nulls[] = {false, tally.count == 0};

	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}
