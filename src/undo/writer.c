#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "storage/catalog.h"
#include "undo/owner.h"
#include "undo/rivals.h"
#include "undo/row_text.h"
#include "undo/writer.h"
#include "util/json.h"
#include "watch/partitions.h"

struct Writer
{
	EState *state;
	ResultRelInfo *target;
	RowCodec *codec;
	IndexReader by_key;
	ScanKeyData key[INDEX_MAX_KEYS];
	TupleTableSlot *row;
};

/* Others may have come to refer to a row since, and a cascade would take their rows with it. */
static Oid
without_cascade(const Trigger *trigger)
{
	if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK)
		return trigger->tgfoid;
	return TRIGGER_FOR_DELETE(trigger->tgtype) ? F_RI_FKEY_NOACTION_DEL : F_RI_FKEY_NOACTION_UPD;
}

/*
 * This is how pg_repack follows a table's changes, and its copy must have ours too.  An
 * application's trigger is not written in C, and has had its own effects put back.
 */
static bool
copies_every_change(const Trigger *trigger)
{
	if (trigger->tgenabled != TRIGGER_FIRES_ALWAYS ||
		get_func_namespace(trigger->tgfoid) == catalog()->schema)
		return false;

	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(trigger->tgfoid));
	bool is_in_c = ((Form_pg_proc) GETSTRUCT(function))->prolang == ClanguageId;

	ReleaseSysCache(function);
	return is_in_c;
}

/* The descriptor is the target's own copy. */
static void
choose_triggers(ResultRelInfo *target)
{
	TriggerDesc *triggers = target->ri_TrigDesc;
	Oid capture = catalog_function("capture_change");

	triggers->trig_insert_before_row = false;
	triggers->trig_update_before_row = false;
	triggers->trig_delete_before_row = false;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		trigger->tgfoid = without_cascade(trigger);
		if (trigger->tgfoid == F_UNIQUE_KEY_RECHECK || trigger->tgfoid == capture ||
			copies_every_change(trigger))
			owner_confine_trigger(target, i);
		else if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_NONE)
			trigger->tgenabled = TRIGGER_DISABLED;
	}
}

static void
open_key(Writer *writer)
{
	ResultRelInfo *target = writer->target;
	Oid key = partitions_key_index(target->ri_RelationDesc);
	Relation index = NULL;

	for (int i = 0; !index; i++)
		if (RelationGetRelid(target->ri_IndexRelationDescs[i]) == key)
			index = target->ri_IndexRelationDescs[i];
	(void) partitions_key_conditions(index, writer->key);
	index_reader_open_oid(&writer->by_key, RelationGetRelid(target->ri_RelationDesc), key,
						  SnapshotSelf, list_length(writer->codec->key_columns));
}

Writer *
writer_open(Oid table, EState *state)
{
	Relation relation = try_table_open(table, RowExclusiveLock);

	if (!relation)
		return NULL;
	if (!OidIsValid(get_trigger_oid(table, UNDO_TRIGGER_NAME, true)))
	{
		table_close(relation, RowExclusiveLock);
		return NULL;
	}

	MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
	FormerRights former = owner_assume(relation);
	Writer *writer = palloc(sizeof(Writer));

	*writer =
		(Writer){state, makeNode(ResultRelInfo), codec_create(relation, state->es_query_cxt),
				 .row = ExecInitExtraTupleSlot(state, RelationGetDescr(relation), &TTSOpsVirtual)};
	InitResultRelInfo(writer->target, relation, 0, NULL, 0);
	if (writer->target->ri_TrigDesc)
		choose_triggers(writer->target);
	ExecOpenIndices(writer->target, true);
	open_key(writer);
	owner_restore(former);

	/* Triggers that fire at the end of the query find their table's descriptor here. */
	state->es_opened_result_relations = lappend(state->es_opened_result_relations, writer->target);
	MemoryContextSwitchTo(caller);
	return writer;
}

/* A deferrable key can have several rows for a moment. */
static bool
find_row(Writer *writer, Jsonb *key, Jsonb *object)
{
	ListCell *cell;

	if (!codec_assign(writer->codec, ExecClearTuple(writer->row), key))
		return false;
	foreach(cell, writer->codec->key_columns)
		writer->key[foreach_current_index(cell)].sk_argument =
			writer->row->tts_values[lfirst_int(cell) - 1];

	/* A scan allocates as it goes, and keeps what it has. */
	MemoryContext caller = MemoryContextSwitchTo(writer->state->es_query_cxt);
	bool found;

	index_rescan(writer->by_key.scan, writer->key, list_length(writer->codec->key_columns), NULL,
				 0);
	do
	{
		MemoryContextSwitchTo(writer->state->es_query_cxt);
		found = index_reader_next(&writer->by_key, ForwardScanDirection);
		MemoryContextSwitchTo(caller);
	} while (found && !codec_matches(writer->codec, writer->by_key.row, object));
	return found;
}

/* For columns that have been added since the image was made. */
static void
fill_with_defaults(Writer *writer, Jsonb *object)
{
	Relation table = writer->target->ri_RelationDesc;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		Node *expression = column->attisdropped || column->attgenerated ||
								   json_member(object, NameStr(column->attname))
							   ? NULL
							   : build_column_default(table, i + 1);

		writer->row->tts_isnull[i] = true;
		if (expression)
			writer->row->tts_values[i] =
				ExecEvalExpr(ExecInitExpr(expression_planner((Expr *) expression), NULL),
							 GetPerTupleExprContext(writer->state), &writer->row->tts_isnull[i]);
	}
}

static bool
revert_delete(Writer *writer, const Image *image, bool insist)
{
	if (image->key && writer->by_key.index->rd_index->indimmediate &&
		find_row(writer, image->key, image->key))
		return false;
	ExecClearTuple(writer->row);
	fill_with_defaults(writer, image->before);
	if (!codec_assign(writer->codec, writer->row, image->before))
		return false;
	ExecStoreVirtualTuple(writer->row);
	if (!insist && rivals_exist(writer->target, writer->state, writer->row, NULL))
		return false;
	MemoryContextSwitchTo(writer->state->es_query_cxt);
	ExecSimpleRelationInsert(writer->target, writer->state, writer->row);
	return true;
}

static bool
revert_update(Writer *writer, const Image *image, bool insist)
{
	TupleTableSlot *current = writer->by_key.row;
	int count = current->tts_tupleDescriptor->natts;

	slot_getallattrs(current);
	memcpy(writer->row->tts_values, current->tts_values, count * sizeof(Datum));
	memcpy(writer->row->tts_isnull, current->tts_isnull, count * sizeof(bool));
	if (!codec_assign(writer->codec, writer->row, image->before))
		return false;
	ExecStoreVirtualTuple(writer->row);
	if (!insist && rivals_exist(writer->target, writer->state, writer->row, current))
		return false;
	MemoryContextSwitchTo(writer->state->es_query_cxt);
	ExecSimpleRelationUpdate(writer->target, writer->state, NULL, current, writer->row);
	return true;
}

/* The executor caches things in the current memory context, so these leave it at the query's. */
static bool
revert(Writer *writer, const Image *image, bool insist)
{
	if (!image->after)
		return revert_delete(writer, image, insist);
	if (!find_row(writer, image->key, image->after))
		return false;
	if (image->before)
		return revert_update(writer, image, insist);
	MemoryContextSwitchTo(writer->state->es_query_cxt);
	ExecSimpleRelationDelete(writer->target, writer->state, NULL, writer->by_key.row);
	return true;
}

bool
writer_revert(Writer *writer, const Image *image, bool insist)
{
	MemoryContext caller = CurrentMemoryContext;
	FormerRights former = owner_assume(writer->target->ri_RelationDesc);
	bool reverted = revert(writer, image, insist);

	owner_restore(former);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(writer->state);
	CommandCounterIncrement();
	return reverted;
}

void
writer_close(Writer *writer)
{
	index_reader_close(&writer->by_key);
	table_close(writer->target->ri_RelationDesc, NoLock);
}
