#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "util/catalog.h"
#include "util/partitions.h"

#define TRUNCATE_SUFFIX "_truncate"

Oid
partitions_trigger_origin(Relation table, const char *row_trigger)
{
	Oid origin = RelationGetRelid(table);
	List *ancestors = table->rd_rel->relispartition ? get_partition_ancestors(origin) : NIL;
	ListCell *cell;

	foreach(cell, ancestors)
		if (OidIsValid(get_trigger_oid(lfirst_oid(cell), row_trigger, true)))
			origin = lfirst_oid(cell);
	return origin;
}

Oid
partitions_truncate_origin(Relation table, const char *truncate_trigger)
{
	int length = (int) strlen(truncate_trigger) - (int) strlen(TRUNCATE_SUFFIX);
	char *row_trigger = pnstrdup(truncate_trigger, Max(length, 0));

	if (!OidIsValid(get_trigger_oid(RelationGetRelid(table), row_trigger, true)))
		return InvalidOid;
	return partitions_trigger_origin(table, row_trigger);
}

/* A running TRUNCATE keeps every table of its list open. */
bool
partitions_truncated_with_parent(Relation table, Oid origin)
{
	if (RelationGetRelid(table) == origin)
		return false;

	Relation parent = RelationIdGetRelation(get_partition_parent(RelationGetRelid(table), true));
	bool in_list =
		parent->rd_refcnt > 1 && CheckRelationLockedByMe(parent, AccessExclusiveLock, false);

	RelationClose(parent);
	return in_list;
}

List *
partitions_primary_key(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!tuple)
			elog(ERROR, "cache lookup failed for index %u", lfirst_oid(cell));

		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

		for (int i = 0; index->indisprimary && i < index->indnkeyatts; i++)
			columns = lappend_int(columns, index->indkey.values[i]);
		ReleaseSysCache(tuple);
	}
	return columns;
}

/*
 * A parallel pg_restore can create a parent's triggers before it loads the partitions.  It adds a
 * partition's key only after that, and like every dump turns this setting off.
 */
bool
partitions_is_being_restored(Relation table)
{
	return !check_function_bodies && table->rd_rel->relispartition &&
		   partitions_primary_key(table) == NIL;
}

/* The table that the statement adds a partition to; NULL if it adds none. */
static RangeVar *
parent_of_new_partition(Node *statement)
{
	ListCell *cell;

	if (IsA(statement, CreateStmt) && ((CreateStmt *) statement)->partbound)
		return linitial(((CreateStmt *) statement)->inhRelations);
	if (IsA(statement, AlterTableStmt))
		foreach(cell, ((AlterTableStmt *) statement)->cmds)
			if (((AlterTableCmd *) lfirst(cell))->subtype == AT_AttachPartition)
				return ((AlterTableStmt *) statement)->relation;
	return NULL;
}

/* It does without catalog(), so that other tables' DDL goes on while the schema awaits an update.
 */
static bool
passes_on_our_trigger(const RangeVar *name)
{
	Relation parent = relation_openrv_extended(name, AccessShareLock, true);
	Oid our_schema = get_namespace_oid("saga_outbox", true);
	bool found = false;

	if (!parent)
		return false;
	for (int i = 0; parent->trigdesc && i < parent->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &parent->trigdesc->triggers[i];

		found |=
			TRIGGER_FOR_ROW(trigger->tgtype) && get_func_namespace(trigger->tgfoid) == our_schema;
	}
	relation_close(parent, AccessShareLock);
	return found;
}

/* It must leave other commands alone: a restore brings the partitions' triggers itself. */
PG_FUNCTION_INFO_V1(saga_outbox_after_table_command);
Datum
saga_outbox_after_table_command(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		PG_RETURN_VOID();

	RangeVar *parent = parent_of_new_partition(((EventTriggerData *) fcinfo->context)->parsetree);

	if (parent && passes_on_our_trigger(parent))
		OidFunctionCall0(catalog_function("equip_new_partitions"));
	PG_RETURN_VOID();
}
