#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/batches.h"
#include "log/census.h"
#include "log/filter.h"
#include "storage/catalog.h"
#include "storage/table.h"

/* A block takes about a millisecond to count, and so does the rest at each end of a backlog. */
#define BLOCK_SIZE 8192
#define MOST_TOPICS 512

enum
{
	CENSUS_LAST_ORDINAL,
	CENSUS_POSITIONS,
	CENSUS_TOPICS,
	CENSUS_COUNTS,
	CENSUS_OLDEST,
	CENSUS_COLUMNS,
};

typedef struct TopicCount
{
	char topic[MAX_TOPIC_SIZE + 1];
	int32 count;
	TimestampTz oldest;
} TopicCount;

static bool
count_row(int64 ordinal, const Row *row, void *counts)
{
	char topic[MAX_TOPIC_SIZE + 1];
	bool found;

	if (!row)
		return true;
	text_to_cstring_buffer(DatumGetTextPP(row->values[ROW_TOPIC]), topic, sizeof(topic));

	TopicCount *entry = hash_search(counts, topic, HASH_ENTER, &found);

	entry->count = found ? entry->count + 1 : 1;
	entry->oldest = Min(found ? entry->oldest : DT_NOEND, row_due_at(row));
	return hash_get_num_entries(counts) <= MOST_TOPICS;
}

static void
record(int64 after, int64 through, HTAB *counts)
{
	static const Oid types[] = {TEXTOID, INT4OID, TIMESTAMPTZOID};
	Spans onwards = batches_positions_after(GetActiveSnapshot(), after);
	Spans later = batches_positions_after(GetActiveSnapshot(), through);
	Spans positions = spans_without(&onwards, &later);
	NullableDatum columns[CENSUS_COLUMNS] = {argument(Int64GetDatum(through)),
											 argument(spans_to_datum(&positions))};
	ArrayBuildState *arrays[lengthof(types)];
	HASH_SEQ_STATUS each;
	TopicCount *entry;

	for (size_t i = 0; i < lengthof(types); i++)
		arrays[i] = initArrayResult(types[i], CurrentMemoryContext, false);
	hash_seq_init(&each, counts);
	while ((entry = hash_seq_search(&each)))
	{
		Datum values[] = {CStringGetTextDatum(entry->topic), Int32GetDatum(entry->count),
						  TimestampTzGetDatum(entry->oldest)};

		for (size_t i = 0; i < lengthof(types); i++)
			accumArrayResult(arrays[i], values[i], false, types[i], CurrentMemoryContext);
	}
	for (size_t i = 0; i < lengthof(types); i++)
		columns[CENSUS_TOPICS + i] = argument(makeArrayResult(arrays[i], CurrentMemoryContext));
	table_write_row(catalog()->censuses, NULL, columns, CENSUS_COLUMNS);
}

/* A block is counted in the transaction that sequences its end, and so only once. */
void
census_take_if_due(int64 sequenced_after, int64 last_ordinal)
{
	HASHCTL layout = {.keysize = MAX_TOPIC_SIZE + 1,
					  .entrysize = sizeof(TopicCount),
					  .hcxt = CurrentMemoryContext};

	for (int64 block = sequenced_after / BLOCK_SIZE; block < last_ordinal / BLOCK_SIZE; block++)
	{
		int64 after = block * BLOCK_SIZE;

		if (after < batches_retained_after(GetActiveSnapshot()))
			continue;

		HTAB *counts = hash_create("census", 16, &layout, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);

		batches_visit(GetActiveSnapshot(), after, after + BLOCK_SIZE, count_row, counts);
		if (hash_get_num_entries(counts) <= MOST_TOPICS)
			record(after, after + BLOCK_SIZE, counts);
	}
}

static Census
read_census(TupleTableSlot *row)
{
	slot_getallattrs(row);

	const Datum *values = row->tts_values;
	Census census = {spans_from_datum(values[CENSUS_POSITIONS]),
					 .counts = (int32 *) ARR_DATA_PTR(DatumGetArrayTypeP(values[CENSUS_COUNTS])),
					 .oldest =
						 (TimestampTz *) ARR_DATA_PTR(DatumGetArrayTypeP(values[CENSUS_OLDEST]))};

	deconstruct_array(DatumGetArrayTypeP(values[CENSUS_TOPICS]), TEXTOID, -1, false, TYPALIGN_INT,
					  &census.topics, NULL, &census.topic_count);
	return census;
}

void
census_visit(Snapshot snapshot, int64 after, void (*visit)(const Census *census, void *arg),
			 void *arg)
{
	MemoryContext block_context =
		AllocSetContextCreate(CurrentMemoryContext, "census", ALLOCSET_DEFAULT_SIZES);
	IndexReader reader;
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(after));
	index_reader_open(&reader, catalog()->censuses, "censuses_pkey", snapshot, 1);
	index_rescan(reader.scan, &key, 1, NULL, 0);
	while (index_reader_next(&reader, ForwardScanDirection))
	{
		MemoryContext caller = MemoryContextSwitchTo(block_context);
		Census census = read_census(reader.row);

		CHECK_FOR_INTERRUPTS();
		visit(&census, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(block_context);
	}
	index_reader_close(&reader);
	MemoryContextDelete(block_context);
}
