#include "postgres.h"

#include "access/detoast.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/row_json.h"
#include "util/compat.h"
#include "util/json.h"
#include "util/json_text.h"
#include "util/settings.h"
#include "util/subtransaction.h"

#define TOO_LARGE "too_large"
#define NOT_CONVERTIBLE "not_convertible"

/* A jsonb value ends at 256 MB.  A message has two rows, and bytea doubles in size. */
#define MAX_ROW_SIZE ((size_t) 60 * 1024 * 1024)

/* json takes text that jsonb does not, and users' types can hold json or have casts to it. */
static bool
type_may_fail(Oid type)
{
	type = getBaseType(type);
	if (type_is_array(type))
		return type_may_fail(get_element_type(type));
	return type == JSONOID || (type >= FirstNormalObjectId && !type_is_enum(type));
}

static void
prepare(Projection *projection, TupleDesc source, List *columns)
{
	Node *record = (Node *) makeNullConst(RECORDOID, -1, InvalidOid);
	ListCell *cell;

	projection->columns = palloc((list_length(columns) + 1) * sizeof(AttrNumber));
	projection->row_type = CreateTemplateTupleDesc(list_length(columns));
	projection->may_fail = false;
	foreach(cell, columns)
	{
		AttrNumber place = (AttrNumber) foreach_current_index(cell);

		projection->columns[place] = (AttrNumber) lfirst_int(cell);
		TupleDescCopyEntry(projection->row_type, (AttrNumber) (place + 1), source,
						   projection->columns[place]);
		projection->may_fail |= type_may_fail(TupleDescAttr(projection->row_type, place)->atttypid);
	}
	BlessTupleDesc(projection->row_type);
	fmgr_info(F_TO_JSONB, &projection->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(record), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &projection->to_jsonb);
}

void
projection_prepare(Projection *projection, Relation table, List *columns)
{
	prepare(projection, RelationGetDescr(table), columns);
}

Jsonb *
projection_apply(Projection *projection, TupleTableSlot *row)
{
	int count = projection->row_type->natts;
	Datum *values = palloc((count + 1) * sizeof(Datum));
	bool *nulls = palloc((count + 1) * sizeof(bool));

	for (int i = 0; i < count; i++)
		values[i] = slot_getattr(row, projection->columns[i], &nulls[i]);
	return DatumGetJsonbP(
		FunctionCall1(&projection->to_jsonb,
					  HeapTupleGetDatum(heap_form_tuple(projection->row_type, values, nulls))));
}

static bool
is_about_the_value(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   category == ERRCODE_FEATURE_NOT_SUPPORTED;
}

typedef struct Conversion
{
	Projection *projection;
	TupleTableSlot *row;
	Jsonb *values;
} Conversion;

static void
apply(void *arg)
{
	Conversion *conversion = arg;

	conversion->values = projection_apply(conversion->projection, conversion->row);
}

/* NULL if jsonb cannot hold a value.  The subtransaction writes nothing, and so takes no ID. */
static Jsonb *
try_to_apply(Projection *projection, TupleTableSlot *row)
{
	Conversion conversion = {projection, row};
	ErrorData *error = subtransaction_try(apply, &conversion);

	if (error && !is_about_the_value(error->sqlerrcode))
		ReThrowError(error);
	return conversion.values;
}

/* Without fetching or decompressing anything. */
static size_t
stored_size(const Projection *projection, TupleTableSlot *row)
{
	size_t size = 0;

	for (int i = 0; i < projection->row_type->natts; i++)
	{
		bool null;
		Datum value = slot_getattr(row, projection->columns[i], &null);

		if (!null && TupleDescAttr(projection->row_type, i)->attlen == -1)
			size += toast_raw_datum_size(value);
	}
	return size;
}

/* A row is one level down in its message. */
static Jsonb *
convert(Projection *projection, TupleTableSlot *row)
{
	Jsonb *values =
		projection->may_fail ? try_to_apply(projection, row) : projection_apply(projection, row);

	return values && json_fits_at_depth(values, 1) ? values : NULL;
}

static RowJson
convert_by_column(const Projection *projection, TupleTableSlot *row)
{
	RowJson json = {json_object_of(NULL, 0)};
	size_t room = MAX_ROW_SIZE;

	for (int i = 0; i < projection->row_type->natts; i++)
	{
		Projection column;

		prepare(&column, row->tts_tupleDescriptor, list_make1_int(projection->columns[i]));

		size_t size = stored_size(&column, row);
		Jsonb *value = size <= room ? convert(&column, row) : NULL;

		if (value)
		{
			Jsonb *fewer = json.values;

			json.values = json_merged(fewer, value);
			pfree(fewer);
			room -= size;
		}
		else
			json.omitted =
				json_with(json.omitted, NameStr(TupleDescAttr(column.row_type, 0)->attname),
						  json_string(size <= room ? NOT_CONVERTIBLE : TOO_LARGE));
	}
	return json;
}

RowJson
row_json_of(Projection *projection, TupleTableSlot *row)
{
	Jsonb *values = stored_size(projection, row) <= MAX_ROW_SIZE ? convert(projection, row) : NULL;

	return values ? (RowJson){values} : convert_by_column(projection, row);
}

bool
row_json_equal(const RowJson *a, const RowJson *b)
{
	return !a->omitted && !b->omitted && VARSIZE(a->values) == VARSIZE(b->values) &&
		   memcmp(a->values, b->values, VARSIZE(a->values)) == 0;
}

static size_t
text_size(Jsonb *json)
{
	StringInfoData text;

	initStringInfo(&text);
	json_write_text(&text, json, NUMBERS_AS_GIVEN, setting_max_payload_size);
	pfree(text.data);
	return text.len;
}

size_t
row_json_size(const RowJson *row)
{
	return text_size(row->values);
}

bool
row_json_omit_largest(RowJson *row)
{
	JsonbIterator *iterator = JsonbIteratorInit(&row->values->root);
	const char *largest = NULL;
	size_t largest_size = 0;
	JsonbValue value;
	char *name;

	while (json_next_pair(&iterator, &name, &value))
	{
		Jsonb *alone = JsonbValueToJsonb(&value);
		size_t size = text_size(alone);

		pfree(alone);
		if (size > largest_size)
		{
			largest = name;
			largest_size = size;
		}
	}
	if (!largest)
		return false;
	row->values = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(row->values),
													 CStringGetTextDatum(largest)));
	row->omitted = json_with(row->omitted, largest, json_string(TOO_LARGE));
	return true;
}
