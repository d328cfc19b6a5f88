#include "postgres.h"

#include "utils/datum.h"

#include "undo/row_text.h"
#include "util/compat.h"
#include "util/json.h"
#include "watch/partitions.h"

RowCodec *
codec_create(Relation table, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	RowCodec *codec = palloc(sizeof(RowCodec));

	*codec =
		(RowCodec){RelationGetDescr(table), partitions_primary_key(table),
				   palloc0(RelationGetNumberOfAttributes(table) * sizeof(ColumnText)), context};
	MemoryContextSwitchTo(caller);
	if (codec->key_columns == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("tracked table \"%s\" has no primary key", RelationGetRelationName(table)),
				errhint("Add one, or call undo_untrack()."));
	return codec;
}

/* Columns are numbered from 0. */
static ColumnText *
text_for(RowCodec *codec, int column)
{
	if (!OidIsValid(codec->texts[column].output.fn_oid))
		column_text_init(&codec->texts[column], TupleDescAttr(codec->columns, column),
						 codec->context);
	return &codec->texts[column];
}

/* NULL for a null. */
static char *
column_text(RowCodec *codec, TupleTableSlot *row, int column)
{
	bool null;
	Datum value = slot_getattr(row, column + 1, &null);

	return null ? NULL : column_text_write(text_for(codec, column), value);
}

static JsonMember
column_member(RowCodec *codec, TupleTableSlot *row, int column)
{
	return (JsonMember){NameStr(TupleDescAttr(codec->columns, column)->attname),
						json_string(column_text(codec, row, column))};
}

/* Without fetching a value that is stored out of line, so it may miss that two are equal. */
static bool
is_unchanged(Form_pg_attribute column, TupleTableSlot *row, TupleTableSlot *other)
{
	bool null;
	bool other_null;
	Datum value = slot_getattr(row, column->attnum, &null);
	Datum other_value = slot_getattr(other, column->attnum, &other_null);

	return null || other_null ? null == other_null
							  : datumIsEqual(value, other_value, column->attbyval, column->attlen);
}

/* Generated columns are left out, and are computed again. */
Jsonb *
codec_row(RowCodec *codec, TupleTableSlot *row, TupleTableSlot *other)
{
	JsonMember *members = palloc(codec->columns->natts * sizeof(JsonMember));
	int count = 0;

	for (int i = 0; i < codec->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(codec->columns, i);

		if (!column->attisdropped && !column->attgenerated &&
			!(other && is_unchanged(column, row, other)))
			members[count++] = column_member(codec, row, i);
	}
	return json_object_of(members, count);
}

Jsonb *
codec_key(RowCodec *codec, TupleTableSlot *row)
{
	JsonMember members[INDEX_MAX_KEYS];
	ListCell *cell;

	foreach(cell, codec->key_columns)
		members[foreach_current_index(cell)] = column_member(codec, row, lfirst_int(cell) - 1);
	return json_object_of(members, list_length(codec->key_columns));
}

bool
codec_key_may_differ(RowCodec *codec, TupleTableSlot *row, TupleTableSlot *other)
{
	ListCell *cell;

	foreach(cell, codec->key_columns)
		if (!is_unchanged(TupleDescAttr(codec->columns, lfirst_int(cell) - 1), row, other))
			return true;
	return false;
}

/* NULL if the object does not have the column. */
static JsonbValue *
member_for(Jsonb *object, Form_pg_attribute column)
{
	return column->attisdropped ? NULL : json_member(object, NameStr(column->attname));
}

bool
codec_matches(RowCodec *codec, TupleTableSlot *row, Jsonb *object)
{
	uint32 found = 0;

	for (int i = 0; i < codec->columns->natts; i++)
	{
		JsonbValue *member = member_for(object, TupleDescAttr(codec->columns, i));

		if (!member)
			continue;

		const char *expected = json_scalar_text(member);
		const char *actual = column_text(codec, row, i);

		if (expected && actual ? strcmp(expected, actual) != 0 : expected != actual)
			return false;
		found++;
	}
	return found == JB_ROOT_COUNT(object);
}

/* Sets the columns that the object has, in the arrays of a virtual row. */
bool
codec_assign(RowCodec *codec, TupleTableSlot *row, Jsonb *object)
{
	uint32 found = 0;

	for (int i = 0; i < codec->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(codec->columns, i);
		JsonbValue *member = member_for(object, column);

		if (!member)
			continue;
		row->tts_isnull[i] = member->type == jbvNull;
		row->tts_values[i] = row->tts_isnull[i] ? 0
												: column_text_read(text_for(codec, i), column,
																   json_scalar_text(member));
		found++;
	}
	return found == JB_ROOT_COUNT(object);
}
