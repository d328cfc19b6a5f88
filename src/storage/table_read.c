#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "storage/table.h"
#include "util/compat.h"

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

static Relation
try_open_index(Relation table, const char *name)
{
	Oid found = get_relname_relid(name, RelationGetNamespace(table));
	Relation index = OidIsValid(found) ? index_open(found, AccessShareLock) : NULL;

	if (!index ||
		(index->rd_index->indisvalid && index->rd_index->indrelid == RelationGetRelid(table)))
		return index;
	index_close(index, AccessShareLock);
	return NULL;
}

/*
 * REINDEX CONCURRENTLY hands the name to a new index, and keeps the old one up to date until all
 * who had the table locked by then have finished.  So the name must be looked up under that lock.
 */
static Relation
open_index_of(Relation table, const char *name)
{
	Assert(CheckRelationLockedByMe(table, AccessShareLock, true));

	Relation index = try_open_index(table, name);

	if (index)
		return index;

	/* Between that commit and its announcement, one cache can be from before it and one from after.
	 */
	InvalidateSystemCaches();
	if ((index = try_open_index(table, name)))
		return index;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table saga_outbox.%s has no valid index \"%s\"", RelationGetRelationName(table),
				   name),
			errhint("Create the index again under that name, or REINDEX it."));
}

/*
 * Who reads the present, and not an MVCC snapshot, goes on to write or to open another index.
 * With only a reader's lock, REINDEX could start meanwhile and deadlock with it over the index that
 * is open.
 */
static LOCKMODE
lock_for(Snapshot snapshot)
{
	return IsMVCCSnapshot(snapshot) ? AccessShareLock : RowExclusiveLock;
}

static void
begin_scan(IndexReader *reader, Snapshot snapshot, int key_count)
{
	reader->scan = compat_index_beginscan(reader->table, reader->index, snapshot, key_count);
	reader->row = table_slot_create(reader->table, NULL);
}

/* Give the scan its keys with index_rescan() before reading. */
void
index_reader_open(IndexReader *reader, Oid table, const char *index, Snapshot snapshot,
				  int key_count)
{
	reader->table_lock = lock_for(snapshot);
	reader->table = table_open(table, reader->table_lock);
	reader->index = open_index_of(reader->table, index);
	begin_scan(reader, snapshot, key_count);
}

/* The same for an index that the caller found while it had the table locked. */
void
index_reader_open_oid(IndexReader *reader, Oid table, Oid index, Snapshot snapshot, int key_count)
{
	reader->table_lock = lock_for(snapshot);
	reader->table = table_open(table, reader->table_lock);
	reader->index = index_open(index, AccessShareLock);
	begin_scan(reader, snapshot, key_count);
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
	table_close(reader->table, reader->table_lock);
}

/* Columns that the schema has yet to gain read as NULL. */
static void
read_columns(HeapTuple row, TupleDesc layout, Datum *values, bool *nulls, int count)
{
	Datum all_values[MaxHeapAttributeNumber];
	bool all_nulls[MaxHeapAttributeNumber];

	heap_deform_tuple(row, layout, all_values, all_nulls);
	for (int i = 0; i < count; i++)
	{
		nulls[i] = i >= layout->natts || all_nulls[i];
		values[i] = nulls[i] ? 0 : all_values[i];
	}
}

/*
 * A copy of the last row, in index order, that the keys select, and its first columns; or NULL.
 * Under SnapshotSelf the caller may go on to replace the row, so the table stays locked: otherwise
 * VACUUM FULL could put another row at that address.
 */
HeapTuple
table_find_row(Oid table, const char *index, Snapshot snapshot, ScanKey keys, int key_count,
			   Datum *values, bool *nulls, int column_count)
{
	IndexReader reader;
	HeapTuple copy = NULL;

	if (snapshot == SnapshotSelf)
		LockRelationOid(table, lock_for(snapshot));
	index_reader_open(&reader, table, index, snapshot, key_count);
	for (int i = 0; i < key_count; i++)
		keys[i].sk_collation = reader.index->rd_indcollation[keys[i].sk_attno - 1];
	index_rescan(reader.scan, keys, key_count, NULL, 0);
	if (index_reader_next(&reader, BackwardScanDirection))
	{
		copy = ExecCopySlotHeapTuple(reader.row);
		read_columns(copy, RelationGetDescr(reader.table), values, nulls, column_count);
	}
	index_reader_close(&reader);
	return copy;
}
