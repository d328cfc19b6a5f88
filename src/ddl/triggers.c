/*
 * Keeps our triggers on users' tables in working order.
 *
 * Tools disable all of a table's triggers, or set session_replication_role, to get round foreign
 * keys.  That must keep working and must not hide changes from us, so our triggers are switched on
 * again, and fire in every role.  A partition's TRUNCATE is captured beforehand,
 * while its rows can be read.
 *
 * This writes to pg_trigger directly.  ALTER TABLE would need the table's owner, where the TRIGGER
 * privilege is enough to capture it, and would refuse a table that has deferred checks pending.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "ddl/rules.h"
#include "watch/partitions.h"

static void
refuse_trigger_change(const TableShape *table, const Watch *watch, const char *deed)
{
	bool captures = watch->kind == WATCH_CAPTURE;

	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("trigger \"%s\" of table %s cannot be %s", watch->name, table->name, deed),
			errdetail("Changes to the table would not be %s.", captures ? "captured" : "undone"),
			errhint("Call %s() if that is what you want.",
					captures ? "outbox_uncapture" : "undo_untrack"));
}

static Form_pg_trigger
form_of(const Watch *watch)
{
	return (Form_pg_trigger) GETSTRUCT(watch->row);
}

static bool
is_off(const Watch *watch)
{
	return form_of(watch)->tgenabled == TRIGGER_DISABLED ||
		   form_of(watch)->tgenabled == TRIGGER_FIRES_ON_REPLICA;
}

static void
repair(const Watch *watch)
{
	HeapTuple row = heap_copytuple(watch->row);
	Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(row);

	trigger->tgenabled = TRIGGER_FIRES_ALWAYS;
	if (watch->kind == WATCH_CAPTURE && !watch->for_rows &&
		get_rel_relispartition(trigger->tgrelid))
		TRIGGER_SETT_BEFORE(trigger->tgtype);
	if (trigger->tgenabled == form_of(watch)->tgenabled &&
		trigger->tgtype == form_of(watch)->tgtype)
		return;

	Relation triggers = table_open(TriggerRelationId, RowExclusiveLock);

	CatalogTupleUpdate(triggers, &row->t_self, row);
	table_close(triggers, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(trigger->tgrelid);
	CommandCounterIncrement();
}

static bool
is_named_in(const Command *command, AlterTableType kind, const Watch *watch)
{
	List *parts = command_parts(command, kind);
	ListCell *cell;

	foreach(cell, parts)
		if (strcmp(lfirst_node(AlterTableCmd, cell)->name, watch->name) == 0)
			return true;
	return false;
}

static void
check_kept(const TableChange *change, const Watch *old)
{
	const Watch *new = shape_watch(change->after, old->name);
	ListCell *cell;

	foreach(cell, change->after->watches)
		if (((Watch *) lfirst(cell))->oid == old->oid && lfirst(cell) != new)
			refuse_trigger_change(change->after, old, "renamed");
	if (!new && !old->for_rows && shape_watch(change->after, partitions_row_trigger(old->name)))
		refuse_trigger_change(change->after, old, "dropped");
	if (new &&is_off(new) && (is_named_in(change->command, AT_DisableTrig, new) ||
							  is_named_in(change->command, AT_EnableReplicaTrig, new)))
		refuse_trigger_change(change->after, old, "disabled");
}

/* If so, the command holds a lock that keeps others from changing the table's triggers. */
static bool
has_written_trigger(const TableChange *change)
{
	ListCell *cell;

	foreach(cell, change->after->watches)
	{
		Watch *new = lfirst(cell);
		Watch *old = shape_watch(change->before, new->name);

		if (!old || !ItemPointerEquals(&old->row->t_self, &new->row->t_self))
			return true;
	}
	return false;
}

/*
 * A restore switches them off because the rows that it loads are not changes.  They stay on even
 * then, for other sessions and in case the restore stops halfway, and skip that session's rows.
 */
void
triggers_check(const TableChange *change)
{
	bool from_dump = change->command->from_dump;
	ListCell *cell;

	if (!change->after)
		return;
	if (change->before && !from_dump)
		foreach(cell, change->before->watches)
			check_kept(change, lfirst(cell));
	if (!has_written_trigger(change))
		return;

	bool switched_off = false;

	foreach(cell, change->after->watches)
	{
		switched_off |= is_off(lfirst(cell));
		repair(lfirst(cell));
	}
	partitions_note_restore(change->after->oid, from_dump && switched_off);
}

/* repair_triggers(relation), for those of an earlier version.  Writers need not wait for it. */
PG_FUNCTION_INFO_V1(saga_outbox_repair_triggers);
Datum
saga_outbox_repair_triggers(PG_FUNCTION_ARGS)
{
	LockRelationOid(PG_GETARG_OID(0), ShareUpdateExclusiveLock);

	List *watches = shape_watches(PG_GETARG_OID(0), NULL);
	ListCell *cell;

	foreach(cell, watches)
		repair(lfirst(cell));
	PG_RETURN_VOID();
}
