/*
 * A heavyweight lock that a row can stand in for.  One statement can act on more things than the
 * lock table has room for, so whoever has written the row may release the lock early.  From then on
 * the uncommitted row keeps others out, because all who get the lock also look for such a row.
 */
#ifndef STORAGE_GUARDED_ROW_H
#define STORAGE_GUARDED_ROW_H

#include "access/skey.h"
#include "storage/lock.h"

/* A row of one of our tables, by its unique key.  It need not exist. */
typedef struct GuardedRow
{
	Oid table;
	const char *index;
	ScanKeyData keys[2];
	int key_count;
} GuardedRow;

/* The open transaction, other than ours, that has written the row; or none. */
extern TransactionId guarded_row_writer(GuardedRow *row);

/* To the end of the transaction.  False if it was not to wait and would have had to. */
extern bool guarded_row_lock(GuardedRow *row, LOCKTAG tag, LOCKMODE mode, bool wait);

#endif
