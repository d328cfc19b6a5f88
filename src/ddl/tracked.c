/*
 * DDL on tracked tables.  An undo image names its table by OID and its columns by name, and holds
 * their values as text.  So while a table has images it must keep its key, its columns and their
 * values.  It must keep its name and its parents too: otherwise a copy could take its place, and a
 * rollback would repair rows that the application no longer reads.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"

#include "ddl/rules.h"
#include "undo/images.h"
#include "util/ids.h"

#define LEAVES_PARENT "take the table from its parent"

static const char *
harm_to_columns(const TableChange *change)
{
	static const char *const verbs[] = {[COLUMN_RENAMED] = "rename",
										[COLUMN_DROPPED] = "drop",
										[COLUMN_NEW_VALUES] = "change the values of"};
	ListCell *cell;

	foreach(cell, change->before->columns)
	{
		const ColumnShape *column = lfirst(cell);
		ColumnChange what = change_of_column(change, column);

		if (what != COLUMN_SAME)
			return psprintf("%s its column \"%s\"", verbs[what], column->name);
	}
	return NULL;
}

/* Completes "The command would ...".  NULL if images outlast the change. */
static const char *
harm_to_images(const TableChange *change)
{
	if (!change->after)
		return "drop the table";
	if (list_difference_oid(change->before->parents, change->after->parents) != NIL)
		return LEAVES_PARENT;
	if (!shape_watch(change->after, UNDO_TRIGGER_NAME))
		return "end the tracking of the table";
	if (strcmp(change->before->name, change->after->name) != 0)
		return "rename the table";
	if (change->before->key != NIL && !equal(change->before->key, change->after->key))
		return "change its primary key";
	return harm_to_columns(change);
}

static void
refuse_if_locked(const char *name, List *tables, const char *harm)
{
	pg_uuid_t holder;
	ListCell *cell;

	foreach(cell, tables)
		if (images_find_holder_in(lfirst_oid(cell), &holder))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("rows of table %s are locked by global transaction %s", name,
						   uuid_text(&holder)),
					errdetail("The command would %s, and the rows could not be put back.", harm),
					errhint("Try again when that has ended."));
}

/* Most commands hold a stronger lock already.  With it, whoever made an image has committed. */
static List *
lock_with_partitions(const TableShape *table)
{
	LockRelationOid(table->oid, ShareLock);
	return table->has_storage ? list_make1_oid(table->oid)
							  : find_all_inheritors(table->oid, ShareLock, NULL);
}

/* A statement on the table changes its children's rows too, and partitions alone get its trigger.
 */
static void
check_new_children(const TableChange *change)
{
	const Command *command = change->command;
	List *children = shape_children(change->after->oid, command->after);
	ListCell *cell;

	if (shape_watch(change->before, UNDO_TRIGGER_NAME))
		children =
			list_difference_oid(children, shape_children(change->after->oid, command->before));
	foreach(cell, children)
	{
		const TableShape *child = shape_read(lfirst_oid(cell), command->after);

		if (!shape_watch(child, UNDO_TRIGGER_NAME))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("tracked table %s cannot have the untracked child %s",
						   change->after->name, child->name),
					errdetail("Changes to the child's rows would not be undone."),
					errhint("Call undo_track() for the child first. Create a new child on its own, "
							"and add it with ALTER TABLE ... INHERIT."));
	}
}

/* A restore replaces the images too.  If it does not, their rollback finds the table gone. */
void
tracked_check(const TableChange *change)
{
	if (change->command->from_dump)
		return;
	if (change->after && change->after->has_storage &&
		shape_watch(change->after, UNDO_TRIGGER_NAME))
		check_new_children(change);
	if (!shape_watch(change->before, UNDO_TRIGGER_NAME))
		return;

	const char *harm = harm_to_images(change);

	if (!harm)
		return;
	if (membership_joined())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("this change to table %s cannot be undone automatically", change->before->name),
			errdetail("The command would %s.", harm));
	refuse_if_locked(change->before->name,
					 change->after ? lock_with_partitions(change->after)
								   : list_make1_oid(change->before->oid),
					 harm);
}

/* It locks nothing.  Rows that are locked after this stop the second half, which FINALIZE repeats.
 */
void
tracked_before_detach(const RangeVar *partition)
{
	const TableShape *table = shape_read(RangeVarGetRelid(partition, NoLock, true), NULL);

	if (shape_watch(table, UNDO_TRIGGER_NAME))
		refuse_if_locked(table->name, find_all_inheritors(table->oid, NoLock, NULL), LEAVES_PARENT);
}
