#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "storage/catalog.h"
#include "storage/citus.h"
#include "storage/table.h"
#include "util/compat.h"

/* More than any of our tables has by itself. */
#define MAX_PLAIN_INDEXES 12

typedef enum Membership
{
	INDEX_TAKES_ROW,
	INDEX_SKIPS_ROW,
	INDEX_NEEDS_EXECUTOR,
} Membership;

/* A one-row statement of the executor. */
typedef struct Change
{
	EState *state;
	ResultRelInfo *target;
	MemoryContext caller;
	bool pushed_snapshot;
} Change;

/* Our partial indexes only ask whether columns are null, or true. */
static Membership
check_condition(const Node *condition, const TupleTableSlot *row)
{
	const NullTest *test = IsA(condition, NullTest) ? (const NullTest *) condition : NULL;
	const Var *column = (const Var *) (test ? (const Node *) test->arg : condition);

	if (!IsA(column, Var) || column->varattno < 1 || (test && test->argisrow))
		return INDEX_NEEDS_EXECUTOR;

	bool null = row->tts_isnull[column->varattno - 1];
	bool holds = test ? null == (test->nulltesttype == IS_NULL)
					  : !null && DatumGetBool(row->tts_values[column->varattno - 1]);

	return holds ? INDEX_TAKES_ROW : INDEX_SKIPS_ROW;
}

static Membership
check_index(Relation index, const TupleTableSlot *row)
{
	const FormData_pg_index *facts = index->rd_index;
	Membership membership = INDEX_TAKES_ROW;
	ListCell *cell;

	if (index->rd_rel->relam != BTREE_AM_OID || !facts->indisvalid || !facts->indimmediate ||
		facts->indisexclusion ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL))
		return INDEX_NEEDS_EXECUTOR;

	/* The call fills the cache, and copies it. */
	List *conditions = index->rd_indpred ? index->rd_indpred : RelationGetIndexPredicate(index);

	foreach(cell, conditions)
		if ((membership = check_condition(lfirst(cell), row)) != INDEX_TAKES_ROW)
			break;
	return membership;
}

/* For an update, a full index page is first cleared of old versions, and only then split. */
static void
add_index_entry(Relation table, Relation index, TupleTableSlot *row, bool is_update)
{
	IndexInfo info = {.type = T_IndexInfo, .ii_Context = CurrentMemoryContext};
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < index->rd_index->indnatts; i++)
		values[i] = slot_getattr(row, index->rd_index->indkey.values[i], &nulls[i]);
	index_insert(index, values, nulls, &row->tts_tid, table,
				 index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, is_update,
				 &info);
}

/* False for a HOT update, which needs no index entries. */
static bool
write_tuple(Relation table, const ItemPointerData *old, TupleTableSlot *row)
{
	CompatIndexUpdates updates;

	if (!old)
	{
		simple_table_tuple_insert(table, row);
		return true;
	}
	CheckCmdReplicaIdentity(table, CMD_UPDATE);
	simple_table_tuple_update(table, unconstify(ItemPointerData *, old), row, InvalidSnapshot,
							  &updates);
	return updates == COMPAT_UPDATE_ALL_INDEXES;
}

/* Setting up the executor costs more than the write, and a table as we made it needs none. */
static bool
try_plain_write(Relation table, const ItemPointerData *old, TupleTableSlot *row)
{
	const TriggerDesc *triggers = table->trigdesc;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	List *oids = RelationGetIndexList(table);
	Relation indexes[MAX_PLAIN_INDEXES];
	Membership memberships[MAX_PLAIN_INDEXES];
	int opened = 0;
	bool plain =
		list_length(oids) <= MAX_PLAIN_INDEXES &&
		!(triggers && (old ? triggers->trig_update_after_row : triggers->trig_insert_after_row)) &&
		!(constraints && constraints->num_check > 0);

	for (; plain && opened < list_length(oids); opened++)
	{
		indexes[opened] = index_open(list_nth_oid(oids, opened), RowExclusiveLock);
		memberships[opened] = check_index(indexes[opened], row);
		plain = memberships[opened] != INDEX_NEEDS_EXECUTOR;
	}

	bool needs_entries = plain && write_tuple(table, old, row);

	for (int i = 0; i < opened; i++)
	{
		if (needs_entries && memberships[i] == INDEX_TAKES_ROW)
			add_index_entry(table, indexes[i], row, old != NULL);
		index_close(indexes[i], NoLock);
	}
	list_free(oids);
	return plain;
}

static Change
begin_change(Relation table)
{
	Change change = {CreateExecutorState()};

	change.caller = MemoryContextSwitchTo(change.state->es_query_cxt);
	change.target = makeNode(ResultRelInfo);
	InitResultRelInfo(change.target, table, 0, NULL, 0);
	change.state->es_opened_result_relations = list_make1(change.target);
	change.pushed_snapshot = !ActiveSnapshotSet();
	if (change.pushed_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	AfterTriggerBeginQuery();
	return change;
}

static void
end_change(const Change *change)
{
	AfterTriggerEndQuery(change->state);
	if (change->pushed_snapshot)
		PopActiveSnapshot();
	ExecCloseResultRelations(change->state);
	ExecResetTupleTable(change->state->es_tupleTable, false);
	MemoryContextSwitchTo(change->caller);
	FreeExecutorState(change->state);
}

static void
write_through_executor(Relation table, const ItemPointerData *old, TupleTableSlot *row)
{
	Change change = begin_change(table);

	ExecOpenIndices(change.target, false);
	if (old)
		ExecSimpleRelationUpdate(change.target, change.state, NULL,
								 &(TupleTableSlot){.tts_tid = *old}, row);
	else
		ExecSimpleRelationInsert(change.target, change.state, row);
	end_change(&change);
}

/* Until the update, the table may lack its last columns. */
void
table_check_width(Relation table, int count)
{
	int width = RelationGetDescr(table)->natts;

	if (width > count || (width < count && !catalog()->outdated))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table saga_outbox.%s has been altered", RelationGetRelationName(table)),
				errdetail("It has had %d columns, and the extension expects %d.", width, count),
				errhint("Dump the database and restore it, which makes the table anew."));
}

static Relation
open_for_writing(Oid table)
{
	Relation relation = table_open(table, RowExclusiveLock);
	const TriggerDesc *triggers = relation->trigdesc;

	if (triggers && (triggers->trig_insert_before_row || triggers->trig_update_before_row ||
					 triggers->trig_delete_before_row))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table saga_outbox.%s has a trigger that could change or skip rows",
					   RelationGetRelationName(relation)),
				errhint("Drop the trigger, or make it an AFTER trigger."));
	citus_commit_together();
	return relation;
}

/* Inserts a row, or replaces the one at "old", which others must have been kept from changing. */
void
table_write_row(Oid table, const ItemPointerData *old, const NullableDatum *columns, int count)
{
	Relation relation = open_for_writing(table);

	table_check_width(relation, count);

	TupleTableSlot *row = MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsVirtual);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		row->tts_values[i] = columns[i].value;
		row->tts_isnull[i] = columns[i].isnull;
	}
	ExecStoreVirtualTuple(row);
	if (!try_plain_write(relation, old, row))
		write_through_executor(relation, old, row);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, NoLock);
}

static void
fire_delete_triggers(Relation table, ItemPointer row)
{
	if (!table->trigdesc || !table->trigdesc->trig_delete_after_row)
		return;

	Change change = begin_change(table);

	ExecARDeleteTriggers(change.state, change.target, row, NULL, NULL, false);
	end_change(&change);
}

/* Others must have been kept from changing the row. */
void
table_delete_row(Oid table, ItemPointer row)
{
	Relation relation = open_for_writing(table);

	simple_table_tuple_delete(relation, row, InvalidSnapshot);
	fire_delete_triggers(relation, row);
	table_close(relation, NoLock);
}

/* False if another transaction has changed or locked the row. */
bool
table_try_delete_row(Oid table, ItemPointer row)
{
	Relation relation = open_for_writing(table);
	TM_FailureData failure;
	bool deleted = table_tuple_delete(relation, row, GetCurrentCommandId(true), GetActiveSnapshot(),
									  InvalidSnapshot, false, &failure, false) == TM_Ok;

	if (deleted)
		fire_delete_triggers(relation, row);
	table_close(relation, NoLock);
	return deleted;
}
