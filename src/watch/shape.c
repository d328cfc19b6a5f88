#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "storage/table.h"
#include "util/compat.h"
#include "watch/shape.h"

#define form_of(type, cell) ((type) GETSTRUCT((HeapTuple) lfirst(cell)))

List *
shape_catalog_rows(Oid catalog, Oid index, AttrNumber column, Oid value, Snapshot snapshot)
{
	Relation table = table_open(catalog, AccessShareLock);
	ScanKeyData key = key_equal(column, F_OIDEQ, ObjectIdGetDatum(value));
	SysScanDesc scan = systable_beginscan(table, index, true, snapshot, 1, &key);
	List *rows = NIL;
	HeapTuple row;

	while ((row = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(row));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return rows;
}

static List *
trigger_arguments(HeapTuple row)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	bool null;
	Datum stored = heap_getattr(row, Anum_pg_trigger_tgargs, RelationGetDescr(triggers), &null);
	const char *next = VARDATA_ANY(DatumGetByteaPP(stored));
	List *arguments = NIL;

	for (int i = 0; i < ((Form_pg_trigger) GETSTRUCT(row))->tgnargs; i++)
	{
		arguments = lappend(arguments, pstrdup(next));
		next += strlen(next) + 1;
	}
	table_close(triggers, AccessShareLock);
	return arguments;
}

/* It does without catalog(), which raises on a schema of another version. */
static bool
is_our_function(Oid function, const char *name)
{
	const char *actual = get_func_name(function);

	return actual && strcmp(actual, name) == 0 &&
		   get_func_namespace(function) == get_namespace_oid("saga_outbox", true);
}

List *
shape_watches(Oid table, Snapshot snapshot)
{
	List *rows = shape_catalog_rows(TriggerRelationId, TriggerRelidNameIndexId,
									Anum_pg_trigger_tgrelid, table, snapshot);
	List *watches = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_trigger trigger = form_of(Form_pg_trigger, cell);
		bool captures = trigger->tgnargs > 0 && is_our_function(trigger->tgfoid, "capture_change");

		if (!captures && !is_our_function(trigger->tgfoid, "record_undo"))
			continue;

		Watch *watch = palloc(sizeof(Watch));

		*watch = (Watch){.oid = trigger->oid,
						 .name = NameStr(trigger->tgname),
						 .kind = captures ? WATCH_CAPTURE : WATCH_UNDO,
						 .for_rows = TRIGGER_FOR_ROW(trigger->tgtype),
						 .inherited = OidIsValid(trigger->tgparentid),
						 .arguments = trigger_arguments(lfirst(cell)),
						 .row = lfirst(cell)};
		watches = lappend(watches, watch);
	}
	return watches;
}

List *
shape_children(Oid table, Snapshot snapshot)
{
	List *rows = shape_catalog_rows(InheritsRelationId, InheritsParentIndexId,
									Anum_pg_inherits_inhparent, table, snapshot);
	List *children = NIL;
	ListCell *cell;

	foreach(cell, rows)
		children = lappend_oid(children, form_of(Form_pg_inherits, cell)->inhrelid);
	return children;
}

static List *
read_parents(Oid table, Snapshot snapshot)
{
	List *rows = shape_catalog_rows(InheritsRelationId, InheritsRelidSeqnoIndexId,
									Anum_pg_inherits_inhrelid, table, snapshot);
	List *parents = NIL;
	ListCell *cell;

	foreach(cell, rows)
		parents = lappend_oid(parents, form_of(Form_pg_inherits, cell)->inhparent);
	return parents;
}

static List *
read_columns(Oid table, Snapshot snapshot)
{
	List *rows = shape_catalog_rows(AttributeRelationId, AttributeRelidNumIndexId,
									Anum_pg_attribute_attrelid, table, snapshot);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_attribute stored = form_of(Form_pg_attribute, cell);

		if (stored->attnum < 0 || stored->attisdropped)
			continue;

		ColumnShape *column = palloc(sizeof(ColumnShape));

		*column = (ColumnShape){stored->attnum, NameStr(stored->attname), stored->atttypid,
								stored->attgenerated == 'v', stored->atthasmissing};
		columns = lappend(columns, column);
	}
	return columns;
}

static void
read_key(TableShape *table, Snapshot snapshot)
{
	List *rows = shape_catalog_rows(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid,
									table->oid, snapshot);
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_index index = form_of(Form_pg_index, cell);

		if (!index->indisprimary)
			continue;
		for (int i = 0; i < index->indnkeyatts; i++)
			table->key = lappend_int(table->key, index->indkey.values[i]);
		table->key_is_loose = !index->indimmediate || index->indisexclusion;
	}
}

static char *
read_name(Form_pg_class table, Snapshot snapshot)
{
	List *rows = shape_catalog_rows(NamespaceRelationId, NamespaceOidIndexId, Anum_pg_namespace_oid,
									table->relnamespace, snapshot);

	return quote_qualified_identifier(
		rows ? NameStr(form_of(Form_pg_namespace, list_head(rows))->nspname) : NULL,
		NameStr(table->relname));
}

TableShape *
shape_read(Oid oid, Snapshot snapshot)
{
	List *rows =
		shape_catalog_rows(RelationRelationId, ClassOidIndexId, Anum_pg_class_oid, oid, snapshot);

	if (rows == NIL)
		return NULL;

	Form_pg_class stored = form_of(Form_pg_class, list_head(rows));
	TableShape *table = palloc(sizeof(TableShape));

	*table = (TableShape){.oid = oid,
						  .name = read_name(stored, snapshot),
						  .has_storage = stored->relkind == RELKIND_RELATION,
						  .is_unlogged = stored->relpersistence == RELPERSISTENCE_UNLOGGED,
						  .file = stored->relfilenode,
						  .parents = read_parents(oid, snapshot),
						  .columns = read_columns(oid, snapshot),
						  .watches = shape_watches(oid, snapshot)};
	read_key(table, snapshot);
	return table;
}

Watch *
shape_watch(const TableShape *table, const char *name)
{
	ListCell *cell;

	foreach(cell, table ? table->watches : NIL)
		if (strcmp(((Watch *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

ColumnShape *
shape_column(const TableShape *table, AttrNumber number)
{
	ListCell *cell;

	foreach(cell, table ? table->columns : NIL)
		if (((ColumnShape *) lfirst(cell))->number == number)
			return lfirst(cell);
	return NULL;
}

const TableShape *
shape_origin(const TableShape *table, const char *name, Snapshot snapshot)
{
	const Watch *watch;

	while ((watch = shape_watch(table, name)) && watch->inherited && table->parents != NIL)
		table = shape_read(linitial_oid(table->parents), snapshot);
	return table;
}
