/*
 * Tools that work on every table of a database must not give ours a shape that the C code cannot
 * write, or a crash would empty.  Refusing the command spares the application the errors that
 * table_write_row() would raise afterwards.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "utils/lsyscache.h"

static const char *
harm_of_alteration(const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
		case AT_DropColumn:
		case AT_AlterColumnType:
			return "change the columns of";
		case AT_SetUnLogged:
			return "turn off logging for";
		case AT_ForceRowSecurity:
			return "force row security on";
		default:
			return NULL;
	}
}

/* NULL if the command does no harm to any table. */
static const char *
find_harm(Node *command, RangeVar **table)
{
	const char *harm = NULL;
	ListCell *cell;

	if (IsA(command, AlterTableStmt))
	{
		*table = ((AlterTableStmt *) command)->relation;
		foreach(cell, ((AlterTableStmt *) command)->cmds)
			harm = harm ? harm : harm_of_alteration(lfirst(cell));
	}
	else if (IsA(command, RenameStmt) && (*table = ((RenameStmt *) command)->relation))
		harm = "rename anything of";
	else if (IsA(command, AlterObjectSchemaStmt) &&
			 (*table = ((AlterObjectSchemaStmt *) command)->relation))
		harm = "move";
	else if (IsA(command, CreateTrigStmt) && ((CreateTrigStmt *) command)->row &&
			 ((CreateTrigStmt *) command)->timing == TRIGGER_TYPE_BEFORE)
	{
		*table = ((CreateTrigStmt *) command)->relation;
		harm = "put a BEFORE ROW trigger on";
	}
	return harm;
}

PG_FUNCTION_INFO_V1(saga_outbox_guard_own_tables);
Datum
saga_outbox_guard_own_tables(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo) || creating_extension)
		PG_RETURN_VOID();

	RangeVar *name = NULL;
	const char *harm = find_harm(((EventTriggerData *) fcinfo->context)->parsetree, &name);
	Oid table = harm ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	if (OidIsValid(table) && get_rel_relkind(table) == RELKIND_RELATION &&
		get_rel_namespace(table) == get_namespace_oid("saga_outbox", true))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot %s table saga_outbox.%s", harm, get_rel_name(table)),
			errdetail("The table belongs to extension saga_outbox, which relies on its shape."),
			errhint("Leave the schema saga_outbox out of commands that are run on every table."));
	PG_RETURN_VOID();
}
