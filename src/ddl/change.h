/* What a DDL command has done to the tables that have our triggers.  See ddl/events.c. */
#ifndef DDL_CHANGE_H
#define DDL_CHANGE_H

#include "nodes/parsenodes.h"

#include "watch/shape.h"

typedef struct Command
{
	Node *statement;
	Snapshot before;
	Snapshot after;
	bool from_dump; /* a restore takes tables apart and builds them in any order */
} Command;

typedef struct TableChange
{
	const Command *command;
	TableShape *before;      /* NULL if the command created the table */
	TableShape *after;       /* NULL if it dropped the table */
	List *redefined_columns; /* numbers of those whose enum or composite type it changed */
} TableChange;

typedef enum ColumnChange
{
	COLUMN_SAME,
	COLUMN_RENAMED,
	COLUMN_DROPPED,
	COLUMN_NEW_VALUES, /* they, or their text, may differ */
} ColumnChange;

/* The relations are those whose definitions may have changed.  Returns a list of TableChange. */
extern List *changes_find(const Command *command, List *relations);

/* For a column that the table had before. */
extern ColumnChange change_of_column(const TableChange *change, const ColumnShape *before);

/* For a column that the command added: whether it is null in every row. */
extern bool change_leaves_column_empty(const TableChange *change, const ColumnShape *after);

/* The statement's subcommands of one kind, if it is an ALTER TABLE. */
extern List *command_parts(const Command *command, AlterTableType kind);

#endif
