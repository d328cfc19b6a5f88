#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"

#include "ddl/change.h"
#include "storage/table.h"
#include "util/compat.h"

List *
command_parts(const Command *command, AlterTableType kind)
{
	List *parts = NIL;
	ListCell *cell;

	if (IsA(command->statement, AlterTableStmt))
		foreach(cell, ((AlterTableStmt *) command->statement)->cmds)
			if (lfirst_node(AlterTableCmd, cell)->subtype == kind)
				parts = lappend(parts, lfirst(cell));
	return parts;
}

/* If several parts name the column, the last one has its way. */
static AlterTableCmd *
part_for_column(const Command *command, AlterTableType kind, const char *column)
{
	List *parts = command_parts(command, kind);
	AlterTableCmd *last = NULL;
	ListCell *cell;

	foreach(cell, parts)
		if (strcmp(lfirst_node(AlterTableCmd, cell)->name, column) == 0)
			last = lfirst(cell);
	return last;
}

/* Types of one class show a value by the same text. */
static Oid
text_class(Oid type)
{
	switch (type = getBaseType(type))
	{
		case INT2OID:
		case INT4OID:
			return INT8OID;
		case VARCHAROID:
			return TEXTOID;
		default:
			return type;
	}
}

/* Migration tools spell out the default, as in "TYPE bigint USING id::bigint". */
static bool
only_casts(const AlterTableCmd *retype)
{
	const ColumnDef *definition = castNode(ColumnDef, retype->def);
	const Node *using = definition->raw_default;

	if (using && IsA(using, TypeCast) &&
		equal(((const TypeCast *) using)->typeName, definition->typeName))
		using = ((const TypeCast *) using)->arg;
	return !using || (IsA(using, ColumnRef) && equal(((const ColumnRef *) using)->fields,
													 list_make1(makeString(retype->name))));
}

static bool
was_rewritten(const TableChange *change)
{
	return change->before->file != change->after->file;
}

static bool
has_new_values(const TableChange *change, const ColumnShape *before, const ColumnShape *after)
{
	const AlterTableCmd *retype = part_for_column(change->command, AT_AlterColumnType, after->name);

	if (list_member_int(change->redefined_columns, after->number) ||
		text_class(before->type) != text_class(after->type))
		return true;
	if (!was_rewritten(change))
		return false;
	if (retype)
		return text_class(after->type) != INT8OID || !only_casts(retype);
	return part_for_column(change->command, COMPAT_AT_SET_EXPRESSION, after->name) != NULL;
}

ColumnChange
change_of_column(const TableChange *change, const ColumnShape *before)
{
	const ColumnShape *after = shape_column(change->after, before->number);

	if (!after)
		return COLUMN_DROPPED;
	if (strcmp(before->name, after->name) != 0)
		return COLUMN_RENAMED;
	return has_new_values(change, before, after) ? COLUMN_NEW_VALUES : COLUMN_SAME;
}

bool
change_leaves_column_empty(const TableChange *change, const ColumnShape *after)
{
	Assert(!shape_column(change->before, after->number));
	return !after->has_missing_value && !was_rewritten(change);
}

/* Adds the table to the list, unless it is there already or has none of our triggers. */
static TableChange *
note_table(List **changes, const Command *command, Oid table)
{
	ListCell *cell;

	if (shape_watches(table, command->before) == NIL && shape_watches(table, command->after) == NIL)
		return NULL;
	foreach(cell, *changes)
	{
		TableChange *known = lfirst(cell);

		if ((known->after ? known->after : known->before)->oid == table)
			return known;
	}

	TableChange *change = palloc(sizeof(TableChange));

	*change = (TableChange){command, shape_read(table, command->before),
							shape_read(table, command->after)};
	*changes = lappend(*changes, change);
	return change;
}

/* The rows of pg_depend for what depends on an object. */
static List *
dependents_of(const Command *command, Oid catalog, Oid object)
{
	Relation table = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[] = {key_equal(Anum_pg_depend_refclassid, F_OIDEQ, ObjectIdGetDatum(catalog)),
						  key_equal(Anum_pg_depend_refobjid, F_OIDEQ, ObjectIdGetDatum(object))};
	SysScanDesc scan = systable_beginscan(table, DependReferenceIndexId, true, command->after,
										  lengthof(keys), keys);
	List *dependents = NIL;
	HeapTuple row;

	while ((row = systable_getnext(scan)))
		dependents = lappend(dependents, GETSTRUCT(heap_copytuple(row)));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return dependents;
}

/* The dependencies of the columns that hold the type, also inside arrays, domains and rows. */
static List *
columns_holding(const Command *command, Oid type)
{
	List *dependents = OidIsValid(type) ? dependents_of(command, TypeRelationId, type) : NIL;
	List *columns = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, dependents)
	{
		Form_pg_depend dependent = lfirst(cell);

		if (dependent->classid == TypeRelationId)
			columns = list_concat(columns, columns_holding(command, dependent->objid));
		else if (dependent->classid == RelationRelationId && dependent->objsubid > 0)
			columns = list_concat(lappend(columns, dependent),
								  columns_holding(command, get_rel_type_id(dependent->objid)));
	}
	return columns;
}

static void
note_redefined(List **changes, const Command *command, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		Form_pg_depend column = lfirst(cell);
		TableChange *change = note_table(changes, command, column->objid);

		if (change)
			change->redefined_columns = lappend_int(change->redefined_columns, column->objsubid);
	}
}

static bool
has_other_fields(const Command *command, Oid relation)
{
	TableChange change = {command, shape_read(relation, command->before),
						  shape_read(relation, command->after)};
	ListCell *cell;

	if (!change.before || !change.after)
		return false;
	foreach(cell, change.before->columns)
		if (change_of_column(&change, lfirst(cell)) != COLUMN_SAME)
			return true;
	return list_length(change.before->columns) != list_length(change.after->columns);
}

/* These two commands change tables' names or values, and no relation's definition. */
static void
note_renames(List **changes, const Command *command)
{
	const AlterEnumStmt *label = (AlterEnumStmt *) command->statement;
	const RenameStmt *schema = (RenameStmt *) command->statement;
	ListCell *cell;

	if (IsA(label, AlterEnumStmt) && label->oldVal)
		note_redefined(changes, command,
					   columns_holding(command, typenameTypeId(NULL, makeTypeNameFromNameList(
																		 label->typeName))));
	if (IsA(schema, RenameStmt) && schema->renameType == OBJECT_SCHEMA)
	{
		List *members =
			dependents_of(command, NamespaceRelationId, get_namespace_oid(schema->newname, false));

		foreach(cell, members)
			if (((Form_pg_depend) lfirst(cell))->classid == RelationRelationId)
				(void) note_table(changes, command, ((Form_pg_depend) lfirst(cell))->objid);
	}
}

List *
changes_find(const Command *command, List *relations)
{
	List *changes = NIL;
	ListCell *cell;

	foreach(cell, relations)
	{
		List *holders = columns_holding(command, get_rel_type_id(lfirst_oid(cell)));

		CHECK_FOR_INTERRUPTS();
		(void) note_table(&changes, command, lfirst_oid(cell));
		if (holders != NIL && has_other_fields(command, lfirst_oid(cell)))
			note_redefined(&changes, command, holders);
	}
	note_renames(&changes, command);
	return changes;
}
