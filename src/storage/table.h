/*
 * Direct access to our own tables, for paths where planning a statement would cost too much.
 *
 * Going round the planner makes this layer answerable for what others do to those tables.  So it
 * keeps nothing between calls, finds indexes only while it has the table's lock, maintains every
 * index, and fires the row triggers that tools such as pg_repack add.  Statement triggers do not
 * fire, since ours are there to notice a restore.
 */
#ifndef STORAGE_TABLE_H
#define STORAGE_TABLE_H

#include "access/genam.h"
#include "access/stratnum.h"
#include "executor/tuptable.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

extern void table_write_row(Oid table, const ItemPointerData *old, const NullableDatum *columns,
							int count);
extern bool table_try_insert_row(Oid table, const NullableDatum *columns, int count);
extern void table_delete_row(Oid table, ItemPointer row);
extern bool table_try_delete_row(Oid table, ItemPointer row);
extern void table_check_width(Relation table, int count);
extern HeapTuple table_find_row(Oid table, const char *index, Snapshot snapshot, ScanKey keys,
								int key_count, Datum *values, bool *nulls, int column_count);
extern bool table_first_value(Oid table, Snapshot snapshot, Datum *value);

/* Columns are numbered from 1.  The function is the type's "=", such as F_INT4EQ. */
static inline ScanKeyData
key_equal(AttrNumber column, RegProcedure function, Datum value)
{
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, function, value);
	return key;
}

/* A scan of a table through one of its B-trees. */
typedef struct IndexReader
{
	Relation table;
	LOCKMODE table_lock;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *row;
} IndexReader;

extern void index_reader_open(IndexReader *reader, Oid table, const char *index, Snapshot snapshot,
							  int key_count);
extern void index_reader_open_oid(IndexReader *reader, Oid table, Oid index, Snapshot snapshot,
								  int key_count);
extern bool index_reader_next(IndexReader *reader, ScanDirection direction);
extern void index_reader_close(IndexReader *reader);

#endif
