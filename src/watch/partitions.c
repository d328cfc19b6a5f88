#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "replication/logicalworker.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "storage/catalog.h"
#include "storage/table.h"
#include "util/compat.h"
#include "watch/partitions.h"

#define TRUNCATE_SUFFIX "_truncate"

/* See partitions_note_restore(). */
static List *tables_being_loaded;

Oid
partitions_trigger_origin(Relation table, const char *row_trigger)
{
	Oid origin = RelationGetRelid(table);

	/* A partition that is halfway through a concurrent detach still has its parent's triggers. */
	for (Oid member = origin; get_rel_relispartition(member);)
	{
		member = get_partition_parent(member, true);
		if (OidIsValid(get_trigger_oid(member, row_trigger, true)))
			origin = member;
	}
	return origin;
}

char *
partitions_row_trigger(const char *truncate_trigger)
{
	int length = (int) strlen(truncate_trigger) - (int) strlen(TRUNCATE_SUFFIX);

	return pnstrdup(truncate_trigger, Max(length, 0));
}

Oid
partitions_truncate_origin(Relation table, const char *truncate_trigger)
{
	char *row_trigger = partitions_row_trigger(truncate_trigger);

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

static HeapTuple
index_tuple(Oid index)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));

	if (!tuple)
		elog(ERROR, "cache lookup failed for index %u", index);
	return tuple;
}

static bool
is_primary(Oid index)
{
	HeapTuple tuple = index_tuple(index);
	bool primary = ((Form_pg_index) GETSTRUCT(tuple))->indisprimary;

	ReleaseSysCache(tuple);
	return primary;
}

static bool
descends_from_primary(Oid index)
{
	List *ancestors = get_rel_relispartition(index) ? get_partition_ancestors(index) : NIL;
	ListCell *cell;

	foreach(cell, ancestors)
		if (is_primary(lfirst_oid(cell)))
			return true;
	return false;
}

/* Before PostgreSQL 17, ATTACH PARTITION lets a UNIQUE constraint serve the parent's key. */
Oid
partitions_key_index(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	Oid own = InvalidOid;
	ListCell *cell;

	foreach(cell, indexes)
	{
		if (is_primary(lfirst_oid(cell)))
			own = lfirst_oid(cell);
		else if (descends_from_primary(lfirst_oid(cell)))
			return lfirst_oid(cell);
	}
	return own;
}

List *
partitions_primary_key(Relation table)
{
	Oid key = partitions_key_index(table);
	List *columns = NIL;

	if (!OidIsValid(key))
		return NIL;

	HeapTuple tuple = index_tuple(key);
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

	for (int i = 0; i < index->indnkeyatts; i++)
		columns = lappend_int(columns, index->indkey.values[i]);
	ReleaseSysCache(tuple);
	return columns;
}

int
partitions_key_conditions(Relation index, ScanKey keys)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Oid equals = get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
										 index->rd_opcintype[i], BTEqualStrategyNumber);

		keys[i] = key_equal((AttrNumber) (i + 1), get_opcode(equals), 0);
		keys[i].sk_collation = index->rd_indcollation[i];
	}
	return IndexRelationGetNumberOfKeyAttributes(index);
}

bool
partitions_find_by_key(Relation table, TupleTableSlot *row, TupleTableSlot *found)
{
	Relation index = index_open(partitions_key_index(table), AccessShareLock);
	ScanKeyData keys[INDEX_MAX_KEYS];
	int count = partitions_key_conditions(index, keys);
	IndexScanDesc scan = compat_index_beginscan(table, index, SnapshotSelf, count);
	bool null;

	for (int i = 0; i < count; i++)
		keys[i].sk_argument = slot_getattr(row, index->rd_index->indkey.values[i], &null);
	index_rescan(scan, keys, count, NULL, 0);

	bool exists = index_getnext_slot(scan, ForwardScanDirection, found);

	index_endscan(scan);
	index_close(index, NoLock);
	return exists;
}

/*
 * A dump empties the path with set_config().  SET cannot: it leaves a pair of quotes.  Logical
 * replication's workers have an empty path too.
 */
bool
partitions_session_is_restoring(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0' && !IsLogicalWorker();
}

void
partitions_note_restore(Oid table, bool loading)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	tables_being_loaded = loading ? list_append_unique_oid(tables_being_loaded, table)
								  : list_delete_oid(tables_being_loaded, table);
	MemoryContextSwitchTo(caller);
}

/* A partitioned table's key is not valid until every partition below it has its own. */
static bool
tree_awaits_key(Relation table, Oid origin)
{
	Oid self = RelationGetRelid(table);
	List *lineage = lcons_oid(self, get_partition_ancestors(self));
	ListCell *cell;

	foreach(cell, lineage)
	{
		Relation member = relation_open(lfirst_oid(cell), AccessShareLock);
		Oid key = partitions_key_index(member);

		relation_close(member, NoLock);
		if (OidIsValid(key) ? !get_index_isvalid(key) : lfirst_oid(cell) == origin)
			return true;
	}
	return false;
}

static void
log_once_per_statement(Oid origin)
{
	static TimestampTz logged_statement;

	if (logged_statement == GetCurrentStatementStartTimestamp())
		return;
	logged_statement = GetCurrentStatementStartTimestamp();
	ereport(LOG,
			errmsg("rows restored into table \"%s\" are neither captured nor tracked",
				   get_rel_name(origin)),
			errdetail("The session has a dump's settings, and the primary key is incomplete."),
			errhidestmt(true));
}

/*
 * A parallel pg_restore can create a parent's triggers before it loads the partitions.  It adds a
 * partition's key only after that partition's rows, which may go through the root to a sibling.
 */
bool
partitions_is_being_restored(const TriggerData *change)
{
	Relation table = change->tg_relation;

	if (!TRIGGER_FIRED_BY_INSERT(change->tg_event) || !partitions_session_is_restoring())
		return false;
	if (list_member_oid(tables_being_loaded, RelationGetRelid(table)))
		return true;
	if (!table->rd_rel->relispartition)
		return false;

	Oid origin = partitions_trigger_origin(table, change->tg_trigger->tgname);

	if (!tree_awaits_key(table, origin))
		return false;
	log_once_per_statement(origin);
	return true;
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

static bool
adds_watched_partition(Node *command)
{
	List *statements = IsA(command, CreateSchemaStmt) ? ((CreateSchemaStmt *) command)->schemaElts
													  : list_make1(command);
	ListCell *cell;

	foreach(cell, statements)
	{
		RangeVar *parent = parent_of_new_partition(lfirst(cell));

		if (parent && passes_on_our_trigger(parent))
			return true;
	}
	return false;
}

/* It must leave other commands alone: a restore brings the partitions' triggers itself. */
PG_FUNCTION_INFO_V1(saga_outbox_after_table_command);
Datum
saga_outbox_after_table_command(PG_FUNCTION_ARGS)
{
	if (CALLED_AS_EVENT_TRIGGER(fcinfo) &&
		adds_watched_partition(((EventTriggerData *) fcinfo->context)->parsetree))
		OidFunctionCall0(catalog_function("equip_new_partitions"));
	PG_RETURN_VOID();
}
