#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "executor/executor.h"

#include "util/compat.h"
#include "util/table.h"

TupleTableSlot *
table_make_row(Relation table, const Datum *values, const bool *nulls)
{
	TupleDesc columns = RelationGetDescr(table);
	TupleTableSlot *row = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);

	memcpy(row->tts_values, values, columns->natts * sizeof(Datum));
	memcpy(row->tts_isnull, nulls, columns->natts * sizeof(bool));
	return ExecStoreVirtualTuple(row);
}

/* Maintains every index.  Statement triggers, which mark a restore, do not fire. */
void
table_insert_row(Oid table, const Datum *values, const bool *nulls)
{
	Relation relation = table_open(table, RowExclusiveLock);
	EState *state = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
	ResultRelInfo *target = makeNode(ResultRelInfo);
	TupleTableSlot *row = table_make_row(relation, values, nulls);

	InitResultRelInfo(target, relation, 0, NULL, 0);
	target->ri_TrigDesc = NULL;
	ExecOpenIndices(target, false);
	ExecSimpleRelationInsert(target, state, row);
	ExecCloseIndices(target);
	ExecDropSingleTupleTableSlot(row);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(state);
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
