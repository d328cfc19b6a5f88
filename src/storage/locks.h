/*
 * Heavyweight locks of our own, held to the end of the transaction.  They show in pg_locks as
 * advisory locks whose objsubid no pg_advisory_lock() call can produce.
 */
#ifndef STORAGE_LOCKS_H
#define STORAGE_LOCKS_H

#include "miscadmin.h"
#include "storage/lock.h"

#include "util/compat.h"

typedef enum LockSpace
{
	LOCK_SPACE_KEY = 0x5B01,
	LOCK_SPACE_ANY_SINK,
	LOCK_SPACE_SINK,
	LOCK_SPACE_SAGA,
	LOCK_SPACE_LEASE_TABLE,
	LOCK_SPACE_UNDO,
	LOCK_SPACE_TRUNCATION,
	LOCK_SPACE_ALERT,
} LockSpace;

static inline LOCKTAG
lock_tag(LockSpace space, uint64 id)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (id >> 32), (uint32) id, space);
	return tag;
}

static inline bool
lock_acquire(LockSpace space, uint64 id, LOCKMODE mode, bool wait)
{
	LOCKTAG tag = lock_tag(space, id);

	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

/* These two are for assertions. */
static inline bool
lock_is_held(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = lock_tag(space, id);

	return compat_lock_is_held(&tag, mode);
}

static inline bool
table_is_locked(Oid table, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	return compat_lock_is_held(&tag, mode);
}

#endif
