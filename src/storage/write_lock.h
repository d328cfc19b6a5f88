/*
 * RowExclusiveLock on a relation that may be written row after row.
 *
 * Asking the lock manager again for each row is a twenty-fifth of a bulk enqueue.  So, like
 * nextval(), this remembers what it has locked.  The lock is given to the current subtransaction
 * and not to the statement, so it is held for as long as that subtransaction's id is the current
 * one.
 */
#ifndef STORAGE_WRITE_LOCK_H
#define STORAGE_WRITE_LOCK_H

/* The caller then opens and closes the relation with NoLock. */
extern void write_lock_acquire(Oid relation);

#endif
