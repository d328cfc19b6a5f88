/* Direct access to our own tables, for paths where planning a statement would cost too much. */
#ifndef UTIL_TABLE_H
#define UTIL_TABLE_H

#include "access/genam.h"
#include "executor/tuptable.h"
#include "utils/rel.h"

extern TupleTableSlot *table_make_row(Relation table, const Datum *values, const bool *nulls);
extern void table_insert_row(Oid table, const Datum *values, const bool *nulls);
extern bool table_first_value(Oid table, Snapshot snapshot, Datum *value);

/* A scan of a table through one of its B-trees. */
typedef struct IndexReader
{
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *row;
} IndexReader;

extern void index_reader_open(IndexReader *reader, Oid table, Oid index, Snapshot snapshot,
							  int key_count);
extern bool index_reader_next(IndexReader *reader, ScanDirection direction);
extern void index_reader_close(IndexReader *reader);

#endif
