#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"

#include "storage/write_lock.h"

/* Relations that share an entry only make each other ask again. */
#define REMEMBERED_LOCKS 61

typedef struct HeldLock
{
	Oid relation;
	FullTransactionId holder;
} HeldLock;

static HeldLock held[REMEMBERED_LOCKS];

void
write_lock_acquire(Oid relation)
{
	HeldLock *entry = &held[relation % REMEMBERED_LOCKS];
	FullTransactionId current = GetCurrentFullTransactionIdIfAny();
	ResourceOwner caller = CurrentResourceOwner;

	if (entry->relation == relation && FullTransactionIdIsValid(current) &&
		FullTransactionIdEquals(entry->holder, current))
		return;

	/* After an error, the abort sets the owner back. */
	CurrentResourceOwner = CurTransactionResourceOwner;
	LockRelationOid(relation, RowExclusiveLock);
	CurrentResourceOwner = caller;
	*entry = (HeldLock){relation, current};
}
