/*
 * For our triggers on users' tables.  Partitions inherit a row trigger but no TRUNCATE trigger, so
 * each is given its own, named as the row trigger is with a suffix.
 */
#ifndef WATCH_PARTITIONS_H
#define WATCH_PARTITIONS_H

#include "access/skey.h"
#include "commands/trigger.h"
#include "nodes/pg_list.h"
#include "utils/rel.h"

/* The table that the row trigger was made on: this one or an ancestor. */
extern Oid partitions_trigger_origin(Relation table, const char *row_trigger);

/* The name of the row trigger that a TRUNCATE trigger goes with. */
extern char *partitions_row_trigger(const char *truncate_trigger);

/* The origin of a TRUNCATE trigger; InvalidOid on a partition that has been detached. */
extern Oid partitions_truncate_origin(Relation table, const char *truncate_trigger);
extern bool partitions_truncated_with_parent(Relation table, Oid origin);

/* The index that serves its primary key or an ancestor's; InvalidOid if there is none. */
extern Oid partitions_key_index(Relation table);

/* The numbers of that index's columns, in the key's order; NIL if it has none. */
extern List *partitions_primary_key(Relation table);

/* Fills in an "=" for each column of that index, with no value yet, and returns their number. */
extern int partitions_key_conditions(Relation index, ScanKey keys);

/* Finds the row that now has the same key as this one, with no regard to snapshots. */
extern bool partitions_find_by_key(Relation table, TupleTableSlot *row, TupleTableSlot *found);

/* Whether the session has the settings that every dump begins with. */
extern bool partitions_session_is_restoring(void);

/* Notes whether this session has asked for the table's triggers to be off, to restore its rows. */
extern void partitions_note_restore(Oid table, bool loading);

/* Whether the change inserts a row that a dump is putting back. */
extern bool partitions_is_being_restored(const TriggerData *change);

#endif
