/*
 * A saga whose bookkeeping cannot be read or written would fail at every visit, and keep executors
 * from all the others.  So it is set aside: it shows as stuck, is never due, and its mail is kept
 * out of the queue.  Nothing else in its row changes, so it can go on once the damage is repaired.
 */
#ifndef SAGA_DAMAGE_H
#define SAGA_DAMAGE_H

#include "saga/run.h"

/* For an error in working on one saga, outside its attempts: whether the saga itself is at fault.
 */
extern bool damage_explains(const ErrorData *error);

/* The caller holds the saga's lock. */
extern void damage_set_aside(const pg_uuid_t *id, const char *cause);

/* For a saga that no executor may come to, because it is only waiting. */
extern void damage_check(const pg_uuid_t *id);

/* For a locked run that has been set aside.  The first raises if it still cannot be read. */
extern void damage_resume(Run *run);
extern void damage_resolve(Run *run, const char *note, Jsonb *result);

#endif
