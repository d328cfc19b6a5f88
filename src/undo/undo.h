/*
 * Automatic undo, as a participant.  A transaction that has joined a global one leaves an image of
 * each tracked row that it changes.  An image is also that row's global lock, until the global
 * transaction is committed, which drops the images, or rolled back, which plays them backwards.
 */
#ifndef UNDO_UNDO_H
#define UNDO_UNDO_H

#include "utils/uuid.h"

/* The row trigger of a tracked table. */
#define UNDO_TRIGGER_NAME "saga_outbox_undo"

/* A row is not as its image left it. */
#define ERRCODE_UNDO_CONFLICT ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION

/* These two last until the transaction ends.  A branch may be NULL. */
extern void undo_join(const pg_uuid_t *gid, const char *branch);

/* It passes the global transaction's locks, and leaves images of those rows alone. */
extern void undo_act_for(const pg_uuid_t *gid);

extern void undo_commit(const pg_uuid_t *gid);

/* With a branch, from that branch's first change on. */
extern void undo_rollback(const pg_uuid_t *gid, const char *branch);
extern void undo_forget(const pg_uuid_t *gid, const char *branch);

#endif
