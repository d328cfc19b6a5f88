#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/chunks.h"
#include "log/filter.h"
#include "log/topic_counts.h"
#include "storage/catalog.h"
#include "storage/table.h"

/* A block takes about a millisecond to count, and so does the rest at each end of a backlog. */
#define BLOCK_SIZE 8192
#define MOST_TOPICS 512

enum
{
	BLOCK_LAST_ORDINAL,
	BLOCK_POSITIONS,
	BLOCK_TOPICS,
	BLOCK_COUNTS,
	BLOCK_OLDEST,
	BLOCK_COLUMNS,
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
	Spans onwards = chunks_positions_after(GetActiveSnapshot(), after);
	Spans later = chunks_positions_after(GetActiveSnapshot(), through);
	Spans positions = spans_without(&onwards, &later);
	NullableDatum columns[BLOCK_COLUMNS] = {argument(Int64GetDatum(through)),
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
		columns[BLOCK_TOPICS + i] = argument(makeArrayResult(arrays[i], CurrentMemoryContext));
	table_write_row(catalog()->censuses, NULL, columns, BLOCK_COLUMNS);
}

/* A block is counted in the transaction that sequences its end, and so only once. */
void
topic_counts_take_if_due(int64 sequenced_after, int64 last_ordinal)
{
	HASHCTL layout = {.keysize = MAX_TOPIC_SIZE + 1,
					  .entrysize = sizeof(TopicCount),
					  .hcxt = CurrentMemoryContext};

	Assert(chunks_last(GetActiveSnapshot()).last_ordinal == last_ordinal);
	for (int64 block = sequenced_after / BLOCK_SIZE; block < last_ordinal / BLOCK_SIZE; block++)
	{
		int64 after = block * BLOCK_SIZE;

		if (after < chunks_retained_after(GetActiveSnapshot()))
			continue;

		HTAB *counts =
			hash_create("topic counts", 16, &layout, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);

		chunks_visit(GetActiveSnapshot(), after, after + BLOCK_SIZE, count_row, counts);
		if (hash_get_num_entries(counts) <= MOST_TOPICS)
			record(after, after + BLOCK_SIZE, counts);
	}
}

static TopicCounts
read_block(TupleTableSlot *row)
{
	slot_getallattrs(row);

	const Datum *values = row->tts_values;
	TopicCounts block = {
		spans_from_datum(values[BLOCK_POSITIONS]),
		.counts = (int32 *) ARR_DATA_PTR(DatumGetArrayTypeP(values[BLOCK_COUNTS])),
		.oldest = (TimestampTz *) ARR_DATA_PTR(DatumGetArrayTypeP(values[BLOCK_OLDEST]))};

	deconstruct_array(DatumGetArrayTypeP(values[BLOCK_TOPICS]), TEXTOID, -1, false, TYPALIGN_INT,
					  &block.topics, NULL, &block.topic_count);
	return block;
}

void
topic_counts_visit(Snapshot snapshot, int64 after,
				   void (*visit)(const TopicCounts *block, void *arg), void *arg)
{
	MemoryContext block_context =
		AllocSetContextCreate(CurrentMemoryContext, "topic counts", ALLOCSET_DEFAULT_SIZES);
	IndexReader reader;
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(after));
	index_reader_open(&reader, catalog()->censuses, "censuses_pkey", snapshot, 1);
	index_rescan(reader.scan, &key, 1, NULL, 0);
	while (index_reader_next(&reader, ForwardScanDirection))
	{
		MemoryContext caller = MemoryContextSwitchTo(block_context);
		TopicCounts block = read_block(reader.row);

		CHECK_FOR_INTERRUPTS();
		visit(&block, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(block_context);
	}
	index_reader_close(&reader);
	MemoryContextDelete(block_context);
}
