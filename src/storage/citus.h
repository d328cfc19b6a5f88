/*
 * Makes a transaction's writes to Citus's shards commit together with its writes to our tables.
 *
 * Citus uses two-phase commit only for writes that span connections.  It commits a write to one
 * shard ahead of the local transaction, and outside a transaction block as soon as it is made.  A
 * crash in between would keep that write and lose ours, be it a message or the record of a step.
 */
#ifndef STORAGE_CITUS_H
#define STORAGE_CITUS_H

/* Call it before writing to our tables, and before code whose run is to be recorded in them. */
extern void citus_commit_together(void);

#endif
