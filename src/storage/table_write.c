#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "storage/catalog.h"
#include "storage/citus.h"
#include "storage/table.h"
#include "storage/write_lock.h"
#include "util/compat.h"

/* More than any of our tables has by itself. */
#define MAX_PLAIN_INDEXES 12

typedef enum Membership
{
	INDEX_TAKES_ROW,
	INDEX_SKIPS_ROW,
	INDEX_NEEDS_EXECUTOR,
} Membership;

typedef struct OpenIndexes
{
	Relation indexes[MAX_PLAIN_INDEXES];
	int count;
} OpenIndexes;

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

static void
close_indexes(OpenIndexes *open)
{
	while (open->count > 0)
		index_close(open->indexes[--open->count], NoLock);
}

/* Opens those that take the row.  False, with none open, if one needs the executor. */
static bool
open_plain_indexes(Relation table, const TupleTableSlot *row, OpenIndexes *open)
{
	List *oids = RelationGetIndexList(table);
	bool plain = list_length(oids) <= MAX_PLAIN_INDEXES;

	open->count = 0;
	for (int i = 0; plain && i < list_length(oids); i++)
	{
		write_lock_acquire(list_nth_oid(oids, i));

		Relation index = index_open(list_nth_oid(oids, i), NoLock);
		Membership membership = check_index(index, row);

		if (membership == INDEX_TAKES_ROW)
			open->indexes[open->count++] = index;
		else
			index_close(index, NoLock);
		plain = membership != INDEX_NEEDS_EXECUTOR;
	}
	list_free(oids);
	if (!plain)
		close_indexes(open);
	return plain;
}

/*
 * For an update, a full index page is first cleared of old versions, and only then split.  False
 * if UNIQUE_CHECK_PARTIAL has found what may be a duplicate.
 */
static bool
add_index_entries(Relation table, const OpenIndexes *open, TupleTableSlot *row, bool is_update,
				  IndexUniqueCheck check)
{
	bool unique = true;

	for (int i = 0; i < open->count; i++)
	{
		const FormData_pg_index *facts = open->indexes[i]->rd_index;
		IndexInfo info = {.type = T_IndexInfo, .ii_Context = CurrentMemoryContext};
		bool checked = facts->indisunique;
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		for (int column = 0; column < facts->indnatts; column++)
			values[column] = slot_getattr(row, facts->indkey.values[column], &nulls[column]);
		if (!index_insert(open->indexes[i], values, nulls, &row->tts_tid, table,
						  checked ? check : UNIQUE_CHECK_NO, is_update, &info) &&
			checked)
			unique = false;
	}
	return unique;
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

static bool
has_triggers_or_checks(Relation table, bool is_update)
{
	const TriggerDesc *triggers = table->trigdesc;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	return (triggers &&
			(is_update ? triggers->trig_update_after_row : triggers->trig_insert_after_row)) ||
		   (constraints && constraints->num_check > 0);
}

/* Setting up the executor costs more than the write, and a table as we made it needs none. */
static bool
try_plain_write(Relation table, const ItemPointerData *old, TupleTableSlot *row)
{
	OpenIndexes open;

	if (has_triggers_or_checks(table, old != NULL) || !open_plain_indexes(table, row, &open))
		return false;
	if (write_tuple(table, old, row))
		(void) add_index_entries(table, &open, row, old != NULL, UNIQUE_CHECK_YES);
	close_indexes(&open);
	return true;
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
	write_lock_acquire(table);

	Relation relation = table_open(table, NoLock);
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

static TupleTableSlot *
make_row(Relation table, const NullableDatum *columns, int count)
{
	table_check_width(table, count);

	TupleTableSlot *row = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		row->tts_values[i] = columns[i].value;
		row->tts_isnull[i] = columns[i].isnull;
	}
	return ExecStoreVirtualTuple(row);
}

/* Inserts a row, or replaces the one at "old", which others must have been kept from changing. */
void
table_write_row(Oid table, const ItemPointerData *old, const NullableDatum *columns, int count)
{
	Relation relation = open_for_writing(table);
	TupleTableSlot *row = make_row(relation, columns, count);

	if (!try_plain_write(relation, old, row))
		write_through_executor(relation, old, row);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, NoLock);
}

/* This is the protocol of ON CONFLICT: whoever meets the row meanwhile waits for the token. */
static bool
insert_speculatively(Relation table, const OpenIndexes *open, TupleTableSlot *row)
{
	TransactionId xid = GetCurrentTransactionId();
	uint32 token = SpeculativeInsertionLockAcquire(xid);

	table_tuple_insert_speculative(table, row, GetCurrentCommandId(true), 0, NULL, token);

	bool unique = add_index_entries(table, open, row, false, UNIQUE_CHECK_PARTIAL);

	table_tuple_complete_speculative(table, row, token, unique);
	SpeculativeInsertionLockRelease(xid);
	return unique;
}

/*
 * False, with nothing inserted, if another row may have the same key or the table needs the
 * executor.  The caller then uses SQL, which waits for the rival and minds the isolation level.
 */
bool
table_try_insert_row(Oid table, const NullableDatum *columns, int count)
{
	Relation relation = open_for_writing(table);
	TupleTableSlot *row = make_row(relation, columns, count);
	OpenIndexes open = {0};
	bool inserted = !has_triggers_or_checks(relation, false) &&
					open_plain_indexes(relation, row, &open) &&
					insert_speculatively(relation, &open, row);

	close_indexes(&open);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, NoLock);
	return inserted;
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
