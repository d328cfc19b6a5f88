#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "utils/snapshot.h"

#include "util/compat.h"
#include "util/table.h"

static bool
is_plain(Relation index)
{
	return heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL) &&
		   heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) &&
		   index->rd_index->indisvalid && !index->rd_index->indisexclusion;
}

static void
add_index_entry(Relation table, Relation index, TupleTableSlot *row)
{
	IndexInfo info = {.type = T_IndexInfo, .ii_Context = CurrentMemoryContext};
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < index->rd_index->indnatts; i++)
		values[i] = slot_getattr(row, index->rd_index->indkey.values[i], &nulls[i]);
	index_insert(index, values, nulls, &row->tts_tid, table,
				 index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, &info);
}

/* Setting up the executor costs more than the insert, and plain indexes need none of it. */
static bool
try_plain_insert(Relation table, TupleTableSlot *row)
{
	List *indexes = RelationGetIndexList(table);
	List *opened = NIL;
	bool plain = true;
	ListCell *cell;

	foreach(cell, indexes)
	{
		opened = lappend(opened, index_open(lfirst_oid(cell), RowExclusiveLock));
		if (!(plain = is_plain(llast(opened))))
			break;
	}
	if (plain)
		simple_table_tuple_insert(table, row);
	foreach(cell, opened)
	{
		if (plain)
			add_index_entry(table, lfirst(cell), row);
		index_close(lfirst(cell), NoLock);
	}
	list_free(indexes);
	list_free(opened);
	return plain;
}

static void
write_through_executor(Relation relation, const ItemPointerData *old, TupleTableSlot *row)
{
	EState *state = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
	ResultRelInfo *target = makeNode(ResultRelInfo);

	InitResultRelInfo(target, relation, 0, NULL, 0);
	target->ri_TrigDesc = NULL;
	ExecOpenIndices(target, false);
	if (old)
		ExecSimpleRelationUpdate(target, state, NULL, &(TupleTableSlot){.tts_tid = *old}, row);
	else
		ExecSimpleRelationInsert(target, state, row);
	ExecCloseIndices(target);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(state);
}

/*
 * Inserts a row, or replaces the one at "old", which others must have been kept from changing.
 * Maintains every index.  Statement triggers, which mark a restore, do not fire.
 */
void
table_write_row(Oid table, const ItemPointerData *old, const NullableDatum *columns, int count)
{
	Relation relation = table_open(table, RowExclusiveLock);
	TupleTableSlot *row = MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsVirtual);

	if (count != row->tts_tupleDescriptor->natts)
		elog(ERROR, "table \"%s\" has been altered", RelationGetRelationName(relation));
	for (int i = 0; i < count; i++)
	{
		row->tts_values[i] = columns[i].value;
		row->tts_isnull[i] = columns[i].isnull;
	}
	ExecStoreVirtualTuple(row);
	if (old || !try_plain_insert(relation, row))
		write_through_executor(relation, old, row);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, NoLock);
}

void
table_delete_row(Oid table, ItemPointer row)
{
	Relation relation = table_open(table, RowExclusiveLock);

	simple_table_tuple_delete(relation, row, InvalidSnapshot);
	table_close(relation, NoLock);
}

/* The first column, which is passed by value, of any row; false if there is no row. */
bool
table_first_value(Oid table, Snapshot snapshot, Datum *value)
{
	Relation relation = table_open(table, AccessShareLock);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	TableScanDesc scan = table_beginscan(relation, snapshot, 0, NULL);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, row);
	bool null;

	if (found)
		*value = slot_getattr(row, 1, &null);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, AccessShareLock);
	return found;
}

/* Give the scan its keys with index_rescan() before reading. */
void
index_reader_open(IndexReader *reader, Oid table, Oid index, Snapshot snapshot, int key_count)
{
	reader->table = table_open(table, AccessShareLock);
	reader->index = index_open(index, AccessShareLock);
	reader->scan = compat_index_beginscan(reader->table, reader->index, snapshot, key_count);
	reader->row = table_slot_create(reader->table, NULL);
}

bool
index_reader_next(IndexReader *reader, ScanDirection direction)
{
	return index_getnext_slot(reader->scan, direction, reader->row);
}

void
index_reader_close(IndexReader *reader)
{
	index_endscan(reader->scan);
	ExecDropSingleTupleTableSlot(reader->row);
	index_close(reader->index, AccessShareLock);
	table_close(reader->table, AccessShareLock);
}

/* A copy of the last row, in index order, that the keys select, and its first columns; or NULL. */
HeapTuple
table_find_row(Oid table, Oid index, Snapshot snapshot, ScanKey keys, int key_count, Datum *values,
			   bool *nulls, int column_count)
{
	IndexReader reader;
	HeapTuple copy = NULL;

	index_reader_open(&reader, table, index, snapshot, key_count);
	for (int i = 0; i < key_count; i++)
		keys[i].sk_collation = reader.index->rd_indcollation[keys[i].sk_attno - 1];
	index_rescan(reader.scan, keys, key_count, NULL, 0);
	if (index_reader_next(&reader, BackwardScanDirection))
	{
		Datum all_values[MaxHeapAttributeNumber];
		bool all_nulls[MaxHeapAttributeNumber];

		copy = ExecCopySlotHeapTuple(reader.row);
		heap_deform_tuple(copy, RelationGetDescr(reader.table), all_values, all_nulls);
		memcpy(values, all_values, column_count * sizeof(Datum));
		memcpy(nulls, all_nulls, column_count * sizeof(bool));
	}
	index_reader_close(&reader);
	return copy;
}
