#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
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

static bool
adds_partition(Node *statement)
{
	ListCell *cell;

	if (IsA(statement, CreateStmt))
		return ((CreateStmt *) statement)->partbound != NULL;
	if (IsA(statement, AlterTableStmt))
		foreach(cell, ((AlterTableStmt *) statement)->cmds)
			if (((AlterTableCmd *) lfirst(cell))->subtype == AT_AttachPartition)
				return true;
	return false;
}

/* It must leave other commands alone: a restore brings the partitions' triggers itself. */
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

PG_FUNCTION_INFO_V1(saga_outbox_after_table_command);
Datum
saga_outbox_after_table_command(PG_FUNCTION_ARGS)
{
	if (CALLED_AS_EVENT_TRIGGER(fcinfo) &&
		adds_partition(((EventTriggerData *) fcinfo->context)->parsetree))
		OidFunctionCall0(catalog_function("equip_new_partitions"));
	PG_RETURN_VOID();
}
