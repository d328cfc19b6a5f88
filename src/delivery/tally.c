/* Counts what waits in the log for sinks, for the views. */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/batches.h"
#include "log/census.h"
#include "log/lanes.h"
#include "log/topic_index.h"

typedef struct Tally
{
	int32 sink_id;
	int64 count;
	TimestampTz oldest;
} Tally;

/* One subscription's part of what its sink has not read. */
typedef struct Claim
{
	Tally *tally;
	Spans positions;
	Spans in_every_lane; /* those that none of the sink's shares has read */
	Lanes lanes;
	Filter filter;
} Claim;

typedef struct Count
{
	TopicIndex *claims;
	MemoryContext row_context;
	bool stops_at_first;
	Spans by_census; /* positions whose rows need not be read */
} Count;

static void
add_to_tally(Tally *tally, int64 count, TimestampTz oldest)
{
	tally->count += count;
	tally->oldest = Min(tally->oldest, oldest);
}

static int64
size_outside(const Census *census, const Spans *positions)
{
	Spans outside = spans_without(&census->positions, positions);

	return spans_size(&outside);
}

static bool
wants_all(const Claim *claim, const Census *census)
{
	return claim->filter.conditions == NIL && size_outside(census, &claim->in_every_lane) == 0;
}

static bool
wants_none(const Claim *claim, const Census *census)
{
	return size_outside(census, &claim->positions) == spans_size(&census->positions);
}

/* If any sink wants only some of a topic's messages, the block's rows must be read anyway. */
static void
count_block(const Census *census, void *arg)
{
	Count *count = arg;
	List *tallies = NIL;
	List *topics = NIL;
	ListCell *cell;
	ListCell *topic;

	for (int i = 0; i < census->topic_count; i++)
		foreach(cell, topic_index_find(count->claims, census->topics[i]))
		{
			Claim *claim = lfirst(cell);

			if (wants_none(claim, census))
				continue;
			if (!wants_all(claim, census))
				return;

			/* One share counts for all. */
			if (lanes_include(claim->lanes, 0))
			{
				tallies = lappend(tallies, claim->tally);
				topics = lappend_int(topics, i);
			}
		}
	forboth(cell, tallies, topic, topics)
		add_to_tally(lfirst(cell), census->counts[lfirst_int(topic)],
					 census->oldest[lfirst_int(topic)]);
	spans_add_all(&count->by_census, &census->positions);
}

static bool
count_row(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	Count *count = arg;
	MemoryContext caller = MemoryContextSwitchTo(count->row_context);
	bool counted = false;
	ListCell *cell;
	Row row;

	log_scan_deform(scan, tuple, &row);

	List *claims = topic_index_find(count->claims, row.values[ROW_TOPIC]);

	foreach(cell, claims)
	{
		Claim *claim = lfirst(cell);

		if (!spans_contain(&claim->positions, position) || !row_is_in_lanes(&row, claim->lanes) ||
			!filter_takes_headers(&claim->filter, &row))
			continue;
		add_to_tally(claim->tally, 1, row_due_at(&row));
		counted = true;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(count->row_context);
	return !(counted && count->stops_at_first);
}

static Claim *
read_claim(uint64 row, HTAB *tallies)
{
	int32 sink_id = DatumGetInt32(query_datum(row, 0));
	NullableDatum headers = query_value(row, 3);
	Claim *claim = palloc(sizeof(Claim));
	bool found;

	*claim = (Claim){hash_search(tallies, &sink_id, HASH_ENTER, &found),
					 spans_from_datum(query_datum(row, 1)), spans_from_datum(query_datum(row, 5)),
					 DatumGetUInt64(query_datum(row, 4)),
					 filter_make(DatumGetArrayTypeP(query_datum(row, 2)),
								 headers.isnull ? NULL : DatumGetJsonbP(headers.value))};
	if (!found)
		*claim->tally = (Tally){sink_id, 0, DT_NOEND};
	return claim;
}

/* One scan serves all the sinks, which may be null for every one, as may the positions. */
static HTAB *
tally_sinks(NullableDatum sinks, NullableDatum among, bool stops_at_first, MemoryContext context)
{
	static Statement query = {
		"SELECT sink_id, u.positions * s.covers * coalesce($2, '{(,)}'), s.topics, s.match_headers,"
		" u.lanes, s.covers * range_intersect_agg(u.positions) OVER (PARTITION BY sink_id), u.ordinal"
		" FROM saga_outbox.unread u JOIN saga_outbox.subscriptions s USING (sink_id)"
		" WHERE $1 IS NULL OR sink_id = ANY ($1)",
		{INT4ARRAYOID, INT8MULTIRANGEOID},
		.read_only = true};
	HASHCTL layout = {.keysize = sizeof(int32), .entrysize = sizeof(Tally), .hcxt = context};
	HTAB *tallies = hash_create("tallies", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	int64 hindmost = PG_INT64_MAX;
	Spans wanted;

	SPI_connect();

	uint64 rows = query_run(&query, ARGUMENTS(sinks, among));
	Count count = {topic_index_create(CurrentMemoryContext),
				   AllocSetContextCreate(CurrentMemoryContext, "row", ALLOCSET_SMALL_SIZES),
				   stops_at_first};

	spans_init(&wanted);
	spans_init(&count.by_census);
	for (uint64 i = 0; i < rows; i++)
	{
		Claim *claim = read_claim(i, tallies);

		topic_index_add(count.claims, &claim->filter, claim);
		spans_add_all(&wanted, &claim->positions);
		hindmost = Min(hindmost, DatumGetInt64(query_datum(i, 6)));
	}
	if (!stops_at_first)
		census_visit(GetActiveSnapshot(), hindmost, count_block, &count);
	spans_sort(&wanted);
	spans_sort(&count.by_census);
	wanted = spans_without(&wanted, &count.by_census);
	if (wanted.count > 0)
		log_visit(GetActiveSnapshot(), ALL_SEGMENTS, &wanted, count_row, &count);
	SPI_finish();
	return tallies;
}

/* any_unread(sinks, positions) */
PG_FUNCTION_INFO_V1(saga_outbox_any_unread);
Datum
saga_outbox_any_unread(PG_FUNCTION_ARGS)
{
	HASH_SEQ_STATUS each;
	int64 count = 0;
	Tally *tally;

	hash_seq_init(&each, tally_sinks(fcinfo->args[0], fcinfo->args[1], true, CurrentMemoryContext));
	while ((tally = hash_seq_search(&each)))
		count += tally->count;
	PG_RETURN_BOOL(count > 0);
}

typedef struct QueryMemory
{
	TupleDesc columns;
	HTAB *all_tallies;
} QueryMemory;

/*
 * unread_backlog(sink).  A query for one sink should not pay for another's backlog, nor one for
 * thousands scan the log thousands of times, so a query's second call counts for all.
 */
PG_FUNCTION_INFO_V1(saga_outbox_unread_backlog);
Datum
saga_outbox_unread_backlog(PG_FUNCTION_ARGS)
{
	const NullableDatum all = {.isnull = true};
	QueryMemory *memory = fcinfo->flinfo->fn_extra;
	MemoryContext of_query = fcinfo->flinfo->fn_mcxt;
	int32 sink_id = PG_GETARG_INT32(0);
	HTAB *tallies;

	if (memory && !memory->all_tallies)
		memory->all_tallies = tally_sinks(all, all, false, of_query);
	if (memory)
		tallies = memory->all_tallies;
	else
	{
		ArrayType *one = construct_array(&PG_GETARG_DATUM(0), 1, INT4OID, 4, true, TYPALIGN_INT);
		MemoryContext caller = MemoryContextSwitchTo(of_query);

		fcinfo->flinfo->fn_extra = memory = palloc0(sizeof(QueryMemory));
		get_call_result_type(fcinfo, NULL, &memory->columns);
		MemoryContextSwitchTo(caller);
		tallies = tally_sinks(argument(PointerGetDatum(one)), all, false, caller);
	}

	const Tally *tally = hash_search(tallies, &sink_id, HASH_FIND, NULL);
	Datum values[] = {Int64GetDatum(tally ? tally->count : 0),
					  TimestampTzGetDatum(tally ? tally->oldest : 0)};
	bool nulls[] = {false, !tally || tally->count == 0};

	return HeapTupleGetDatum(heap_form_tuple(memory->columns, values, nulls));
}
