/*
 * A user's table as the system catalogs describe it under one snapshot.  The caches know only the
 * present, and the rules for DDL also need the table as it was before the command.
 */
#ifndef WATCH_SHAPE_H
#define WATCH_SHAPE_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

typedef enum WatchKind
{
	WATCH_CAPTURE,
	WATCH_UNDO,
} WatchKind;

/* One of our triggers. */
typedef struct Watch
{
	Oid oid;
	char *name;
	WatchKind kind;
	bool for_rows;  /* or else for TRUNCATE */
	bool inherited; /* from the table that this one is a partition of */
	List *arguments;
	HeapTuple row; /* in pg_trigger */
} Watch;

typedef struct ColumnShape
{
	AttrNumber number;
	char *name;
	Oid type;
	bool is_virtual;
	bool has_missing_value; /* rows that are older than the column show its first default */
} ColumnShape;

typedef struct TableShape
{
	Oid oid;
	char *name; /* with its schema, and quoted */
	bool has_storage;
	bool is_unlogged;
	Oid file;
	List *parents;
	List *columns;
	List *key;         /* the column numbers of its own primary key */
	bool key_is_loose; /* deferrable, or WITHOUT OVERLAPS */
	List *watches;
} TableShape;

/* Copies of a catalog's rows that have this OID in the first column of an index. */
extern List *shape_catalog_rows(Oid catalog, Oid index, AttrNumber column, Oid value,
								Snapshot snapshot);

extern List *shape_watches(Oid table, Snapshot snapshot);
extern List *shape_children(Oid table, Snapshot snapshot);

/* NULL if there is no such relation. */
extern TableShape *shape_read(Oid oid, Snapshot snapshot);

/* These two return NULL if there is none, or if the table is NULL. */
extern Watch *shape_watch(const TableShape *table, const char *name);
extern ColumnShape *shape_column(const TableShape *table, AttrNumber number);

/* The table that a row trigger was made on: this one or an ancestor. */
extern const TableShape *shape_origin(const TableShape *table, const char *name, Snapshot snapshot);

#endif
