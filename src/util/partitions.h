/*
 * For our triggers on users' tables.  Partitions inherit a row trigger but no TRUNCATE trigger, so
 * each is given its own, named as the row trigger is with a suffix.
 */
#ifndef UTIL_PARTITIONS_H
#define UTIL_PARTITIONS_H

#include "nodes/pg_list.h"
#include "utils/rel.h"

/* The table that the row trigger was made on: this one or an ancestor. */
extern Oid partitions_trigger_origin(Relation table, const char *row_trigger);

/* The same for a TRUNCATE trigger; InvalidOid on a partition that has been detached. */
extern Oid partitions_truncate_origin(Relation table, const char *truncate_trigger);
extern bool partitions_truncated_with_parent(Relation table, Oid origin);

/* The numbers of its columns, in the key's order; NIL if it has none. */
extern List *partitions_primary_key(Relation table);

/* Whether a row that has been inserted is one that a dump is putting back. */
extern bool partitions_is_being_restored(Relation table);

#endif
