/*
 * Rows as JSON objects.  A value that a message cannot carry must not make its row unwritable, so
 * it is left out, and named with the reason.
 */
#ifndef CAPTURE_ROW_JSON_H
#define CAPTURE_ROW_JSON_H

#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/jsonb.h"
#include "utils/rel.h"

/* Some columns of a table, and how to make a JSON object of them. */
typedef struct Projection
{
	AttrNumber *columns;
	TupleDesc row_type;
	FmgrInfo to_jsonb;
	bool may_fail; /* a column has a type with values that jsonb cannot hold */
} Projection;

typedef struct RowJson
{
	Jsonb *values;
	Jsonb *omitted; /* column names and reasons; NULL if there are none */
} RowJson;

extern void projection_prepare(Projection *projection, Relation table, List *columns);

/* It leaves nothing out, and raises instead. */
extern Jsonb *projection_apply(Projection *projection, TupleTableSlot *row);

extern RowJson row_json_of(Projection *projection, TupleTableSlot *row);

/* False if anything was left out of either, since that may differ. */
extern bool row_json_equal(const RowJson *a, const RowJson *b);

/* The size of its values as text.  Beyond the payload limit it is not exact. */
extern size_t row_json_size(const RowJson *row);

/* False if it has no value left. */
extern bool row_json_omit_largest(RowJson *row);

#endif
