#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "storage/guarded_row.h"
#include "storage/table.h"

TransactionId
guarded_row_writer(GuardedRow *row)
{
	SnapshotData dirty;

	InitDirtySnapshot(dirty);
	if (!table_find_row(row->table, row->index, &dirty, row->keys, row->key_count, NULL, NULL, 0))
		return InvalidTransactionId;
	return TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
}

/* The lock is not kept while waiting for a writer, who may need it again. */
bool
guarded_row_lock(GuardedRow *row, LOCKTAG tag, LOCKMODE mode, bool wait)
{
	for (;;)
	{
		LockAcquireResult result = LockAcquire(&tag, mode, false, !wait);

		if (result != LOCKACQUIRE_OK)
			return result != LOCKACQUIRE_NOT_AVAIL;

		TransactionId writer = guarded_row_writer(row);

		if (!TransactionIdIsValid(writer))
			return true;
		LockRelease(&tag, mode, false);
		if (!wait)
			return false;
		XactLockTableWait(writer, NULL, NULL, XLTW_None);
	}
}
