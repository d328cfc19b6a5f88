/* The trigger behind outbox_capture().  Its arguments are the topic, then any chosen columns. */
#include "postgres.h"

#include "catalog/partition.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "log/enqueue.h"
#include "util/compat.h"
#include "util/json.h"
#include "util/partitions.h"
#include "util/text_style.h"

/* Some columns of a table, and how to make a JSON object of them. */
typedef struct Projection
{
	AttrNumber *columns;
	TupleDesc row_type;
	FmgrInfo to_jsonb;
} Projection;

/* What stays the same for all rows of a statement. */
typedef struct Capture
{
	const char *topic;
	const char *table;
	Projection shown;
	Projection key;
} Capture;

typedef struct Change
{
	Capture *capture;
	TriggerData *trigger;
} Change;

static void
prepare_projection(Projection *projection, Relation table, List *columns)
{
	Node *record = (Node *) makeNullConst(RECORDOID, -1, InvalidOid);
	ListCell *cell;

	projection->columns = palloc((list_length(columns) + 1) * sizeof(AttrNumber));
	projection->row_type = CreateTemplateTupleDesc(list_length(columns));
	foreach(cell, columns)
	{
		AttrNumber place = (AttrNumber) foreach_current_index(cell);

		projection->columns[place] = (AttrNumber) lfirst_int(cell);
		TupleDescCopyEntry(projection->row_type, (AttrNumber) (place + 1), RelationGetDescr(table),
						   projection->columns[place]);
	}
	BlessTupleDesc(projection->row_type);
	fmgr_info(F_TO_JSONB, &projection->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(record), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &projection->to_jsonb);
}

static Jsonb *
project(Projection *projection, TupleTableSlot *row)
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

/* A trigger is not given the values of virtual columns. */
static List *
shown_columns(Relation table, const Trigger *trigger)
{
	List *columns = NIL;

	for (int i = 0; trigger->tgnargs == 1 && i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped && column->attgenerated != 'v')
			columns = lappend_int(columns, column->attnum);
	}
	for (int i = 1; i < trigger->tgnargs; i++)
	{
		AttrNumber column = get_attnum(RelationGetRelid(table), trigger->tgargs[i]);

		if (column <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("captured column \"%s\" of table \"%s\" does not exist",
						   trigger->tgargs[i], RelationGetRelationName(table)),
					errhint("Call outbox_capture() again with the columns' present names."));
		columns = lappend_int(columns, column);
	}
	return columns;
}

static List *
key_columns(Relation table)
{
	List *columns = partitions_primary_key(table);

	if (columns == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("captured table \"%s\" has no primary key", RelationGetRelationName(table)),
				errhint("Add one, or call outbox_uncapture()."));
	return columns;
}

static char *
qualified_name(Oid table)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)),
									  get_rel_name(table));
}

static Capture *
prepare_capture(const TriggerData *trigger, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Capture *capture = palloc(sizeof(Capture));
	Relation table = trigger->tg_relation;

	capture->topic = pstrdup(trigger->tg_trigger->tgargs[0]);
	capture->table = qualified_name(partitions_trigger_origin(table, trigger->tg_trigger->tgname));
	prepare_projection(&capture->shown, table, shown_columns(table, trigger->tg_trigger));
	prepare_projection(&capture->key, table, key_columns(table));
	MemoryContextSwitchTo(caller);
	return capture;
}

static bool
can_be_key(const char *text)
{
	for (const char *c = text; *c; c++)
		if ((unsigned char) *c < ' ' || *c == '\x7f')
			return false;
	return *text && strlen(text) <= MAX_KEY_SIZE;
}

/* One column's value, or a JSON array of several.  No row is refused for its key. */
static const char *
key_of(Capture *capture, TupleTableSlot *row)
{
	TupleDesc columns = capture->key.row_type;
	Jsonb *values = project(&capture->key, row);
	JsonbParseState *state = NULL;
	JsonbValue *value = NULL;

	pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; i < columns->natts; i++)
	{
		value = json_member(values, NameStr(TupleDescAttr(columns, i)->attname));
		pushJsonbValue(&state, WJB_ELEM, value);
	}

	char *key = columns->natts == 1 ? json_scalar_text(value) : NULL;

	if (!key)
		key = JsonbToCString(
			NULL, &JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_ARRAY, NULL))->root, 0);
	if (can_be_key(key))
		return key;
	return psprintf("sha256:%s",
					DatumGetCString(DirectFunctionCall1(
						byteaout, DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(key)))) +
						strlen("\\x"));
}

static void
enqueue_row(const Capture *capture, const char *key, Jsonb *before, Jsonb *after)
{
	JsonMember members[] = {
		{"op", json_string(!before  ? "insert"
						   : !after ? "delete"
									: "update")},
		{"table", json_string(capture->table)},
		{"before", json_value(before)},
		{"after", json_value(after)},
	};

	enqueue_checked(capture->topic, key, json_object_of(members, lengthof(members)));
}

/* Each key's messages must tell its whole story, so a row that changes key leaves and arrives. */
static void
capture_update(Capture *capture, TupleTableSlot *old, TupleTableSlot *new, bool chosen_columns)
{
	const char *old_key = key_of(capture, old);
	const char *new_key = key_of(capture, new);
	Jsonb *before = project(&capture->shown, old);
	Jsonb *after = project(&capture->shown, new);

	if (strcmp(old_key, new_key) != 0)
	{
		enqueue_row(capture, old_key, before, NULL);
		enqueue_row(capture, new_key, NULL, after);
	}
	else if (!chosen_columns || compareJsonbContainers(&before->root, &after->root) != 0)
		enqueue_row(capture, new_key, before, after);
}

static void
capture_row(void *arg)
{
	Capture *capture = ((Change *) arg)->capture;
	const TriggerData *trigger = ((Change *) arg)->trigger;
	bool inserted = TRIGGER_FIRED_BY_INSERT(trigger->tg_event);

	if (TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
	{
		capture_update(capture, trigger->tg_trigslot, trigger->tg_newslot,
					   trigger->tg_trigger->tgnargs > 1);
		return;
	}

	Jsonb *row = project(&capture->shown, trigger->tg_trigslot);

	enqueue_row(capture, key_of(capture, trigger->tg_trigslot), inserted ? NULL : row,
				inserted ? row : NULL);
}

/* A parent's trigger fires just before its partitions', and speaks for them. */
static void
capture_truncate(const TriggerData *trigger)
{
	Relation table = trigger->tg_relation;
	Oid origin = partitions_truncate_origin(table, trigger->tg_trigger->tgname);

	if (!OidIsValid(origin) || partitions_truncated_with_parent(table, origin))
		return;

	bool whole = origin == RelationGetRelid(table);
	JsonMember members[] = {
		{"op", json_string("truncate")},
		{"table", json_string(qualified_name(origin))},
		{"before", json_string(NULL)},
		{"after", json_string(NULL)},
		{"partition", json_string(qualified_name(RelationGetRelid(table)))},
	};

	enqueue_checked(trigger->tg_trigger->tgargs[0], NULL,
					json_object_of(members, lengthof(members) - whole));
}

PG_FUNCTION_INFO_V1(saga_outbox_capture_change);
Datum
saga_outbox_capture_change(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(trigger->tg_event) ||
		trigger->tg_trigger->tgnargs == 0 ||
		TRIGGER_FIRED_FOR_ROW(trigger->tg_event) == TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is for the triggers that outbox_capture() creates"));
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		capture_truncate(trigger);
	else if (!partitions_is_being_restored(trigger))
	{
		if (!fcinfo->flinfo->fn_extra)
			fcinfo->flinfo->fn_extra = prepare_capture(trigger, fcinfo->flinfo->fn_mcxt);
		with_fixed_text_style(capture_row, &(Change){fcinfo->flinfo->fn_extra, trigger});
	}
	return PointerGetDatum(NULL);
}

/* check_topic(topic) */
PG_FUNCTION_INFO_V1(saga_outbox_check_topic);
Datum
saga_outbox_check_topic(PG_FUNCTION_ARGS)
{
	(void) enqueue_check_topic(PG_GETARG_DATUM(0));
	PG_RETURN_VOID();
}
