/*
 * The event triggers around every DDL command.
 *
 * There are too many ways to change a table, by cascades and through its parents and types, to tell
 * from a statement what it will do.  So we let the command run, and compare each table before and
 * after.  PostgreSQL invalidates its cache entry for every relation whose definition changes, which
 * tells us which tables to compare.  Both pictures are read at the end, under snapshots that differ
 * only in the command ID, so what other sessions have done meanwhile is in both or in neither.
 *
 * Commands nest, as in an extension's script.  A relation is noted for the innermost one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ddl/rules.h"
#include "watch/partitions.h"

/* A command that has started and not ended. */
typedef struct RunningCommand
{
	struct RunningCommand *outer;
	Node *statement; /* only compared, since an error frees it */
	CommandId first_id;
	int transaction_level;
	bool commits_halfway;
	List *relations;
} RunningCommand;

static RunningCommand *innermost;

static void
pop_command(void)
{
	RunningCommand *command = innermost;

	innermost = command->outer;
	list_free(command->relations);
	pfree(command);
}

/* A reset of the whole cache is about other sessions' changes.  Ours always come one by one. */
static void
note_relation(Datum arg, Oid relation)
{
	if (!innermost || relation < FirstNormalObjectId)
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	innermost->relations = lappend_oid(innermost->relations, relation);
	MemoryContextSwitchTo(caller);
}

/* A command that fails has no end event, and neither has one that drops this extension. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	if (event == XACT_EVENT_COMMIT && innermost && innermost->commits_halfway)
	{
		innermost->commits_halfway = false;
		innermost->first_id = FirstCommandId;
		return;
	}
	while (innermost)
		pop_command();
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	while (innermost && innermost->transaction_level >= GetCurrentTransactionNestLevel())
		pop_command();
}

/* NULL if the statement is no DETACH PARTITION CONCURRENTLY. */
static const RangeVar *
concurrently_detached(Node *statement)
{
	List *parts = command_parts(&(Command){statement}, AT_DetachPartition);
	const PartitionCmd *detach =
		parts ? castNode(PartitionCmd, linitial_node(AlterTableCmd, parts)->def) : NULL;

	return detach && detach->concurrent ? detach->name : NULL;
}

static void
start_command(Node *statement)
{
	static bool registered;
	const RangeVar *detached = concurrently_detached(statement);

	if (!registered)
	{
		CacheRegisterRelcacheCallback(note_relation, 0);
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		registered = true;
	}
	if (!innermost)
		captured_forget_drops();
	if (IsA(statement, DropStmt))
		captured_before_drop((DropStmt *) statement);
	if (detached)
		tracked_before_detach(detached);
	CommandCounterIncrement();

	RunningCommand *command = MemoryContextAlloc(TopMemoryContext, sizeof(RunningCommand));

	*command = (RunningCommand){innermost, statement, GetCurrentCommandId(false),
								GetCurrentTransactionNestLevel(), detached != NULL};
	innermost = command;
}

static void
apply_rules(Node *statement, CommandId first_id, List *relations)
{
	Snapshot after = RegisterSnapshot(GetLatestSnapshot());
	SnapshotData before = *after;
	Command command = {statement, &before, after, partitions_session_is_restoring()};
	ListCell *cell;

	before.curcid = first_id;

	List *changes = changes_find(&command, relations);

	foreach(cell, changes)
	{
		triggers_check(lfirst(cell));
		tracked_check(lfirst(cell));
	}
	captured_check(changes);
	UnregisterSnapshot(after);
}

/* The command that creates our event triggers has had no start event. */
static void
end_command(Node *statement)
{
	CommandCounterIncrement();
	if (!innermost || innermost->statement != statement)
		return;

	CommandId first_id = innermost->first_id;
	List *relations = list_copy(innermost->relations);

	pop_command();
	list_sort(relations, list_oid_cmp);
	list_deduplicate_oid(relations);
	apply_rules(statement, first_id, relations);
}

PG_FUNCTION_INFO_V1(saga_outbox_around_ddl);
Datum
saga_outbox_around_ddl(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is for the extension's event triggers"));

	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;

	if (IsBinaryUpgrade)
		PG_RETURN_VOID();
	if (strcmp(event->event, "ddl_command_start") == 0)
		start_command(event->parsetree);
	else
		end_command(event->parsetree);
	PG_RETURN_VOID();
}
