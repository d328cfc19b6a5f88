#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/lwlock.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "shared/shelf.h"
#include "util/catalog.h"
#include "util/ids.h"
#include "util/table.h"

#define BUCKETS (2 * SHELF_CAPACITY)
#define NO_ENTRY (-1)

/* The heads of three circular lists follow the entries. */
enum
{
	LIST_FREE = SHELF_CAPACITY,
	LIST_OFFERED,
	LIST_TAKEN,
	ENTRY_COUNT,
};

typedef struct Entry
{
	ShelfItem item;
	Instant lease_ends;
	TransactionId leaser; /* until it is known to have committed */
	TransactionId settler;
	ItemFate intent; /* the settler's */
	int16 list;
	int16 previous;
	int16 next;
	int16 next_in_bucket;
} Entry;

/* A handle that is left from before a crash may have become anyone's. */
typedef struct ShelfOwner
{
	Oid database;
	Oid extension;
	int32 sink_id;
} ShelfOwner;

struct Shelf
{
	ShelfOwner owner;
	LWLock lock;
	volatile bool closed;
	volatile int offered;
	int16 buckets[BUCKETS];
	Entry entries[ENTRY_COUNT];
};

typedef enum XactFate
{
	XACT_RUNNING,
	XACT_COMMITTED,
	XACT_ABORTED,
} XactFate;

/* What was found of one transaction.  Its entries are mostly together. */
typedef struct XactMemo
{
	TransactionId xid;
	XactFate fate;
} XactMemo;

static List *attached_segments;

static XactFate
fate_of(TransactionId xid, XactMemo *memo)
{
	if (memo->xid != xid)
		*memo = (XactMemo){xid, TransactionIdIsInProgress(xid) ? XACT_RUNNING
								: TransactionIdDidCommit(xid)  ? XACT_COMMITTED
															   : XACT_ABORTED};
	return memo->fate;
}

static void
move_to(Shelf *shelf, int16 index, int16 list)
{
	Entry *entries = shelf->entries;
	Entry *entry = &entries[index];

	entries[entry->previous].next = entry->next;
	entries[entry->next].previous = entry->previous;
	shelf->offered += (list == LIST_OFFERED) - (entry->list == LIST_OFFERED);
	entry->list = entry->next = list;
	entry->previous = entries[list].previous;
	entries[entry->previous].next = entries[list].previous = index;
}

/* Where the entry's index is, or would be, stored. */
static int16 *
find_link(Shelf *shelf, const pg_uuid_t *id)
{
	int16 *link = &shelf->buckets[hash_bytes(id->data, UUID_LEN) % BUCKETS];

	while (*link != NO_ENTRY && !uuids_equal(&shelf->entries[*link].item.id, id))
		link = &shelf->entries[*link].next_in_bucket;
	return link;
}

static void
mark_closed(dsm_segment *segment, Datum arg)
{
	((Shelf *) dsm_segment_address(segment))->closed = true;
}

/* The shelf is at the segment's address, and lasts until that is detached. */
dsm_segment *
shelf_create(int32 sink_id)
{
	dsm_segment *segment = dsm_create(sizeof(Shelf), 0);
	Shelf *shelf = memset(dsm_segment_address(segment), 0, sizeof(Shelf));

	dsm_pin_mapping(segment);
	on_dsm_detach(segment, mark_closed, 0);
	shelf->owner = (ShelfOwner){MyDatabaseId, catalog()->extension, sink_id};
	LWLockInitialize(&shelf->lock, LWTRANCHE_FIRST_USER_DEFINED);
	memset(shelf->buckets, NO_ENTRY, sizeof(shelf->buckets));
	for (int i = 0; i < ENTRY_COUNT; i++)
		shelf->entries[i].previous = shelf->entries[i].next = (int16) i;
	for (int i = 0; i < SHELF_CAPACITY; i++)
		move_to(shelf, (int16) i, LIST_FREE);
	return segment;
}

/* False if the shelf is full. */
bool
shelf_offer(Shelf *shelf, const ShelfItem *item)
{
	LWLockAcquire(&shelf->lock, LW_EXCLUSIVE);

	int16 index = shelf->entries[LIST_FREE].next;
	Entry *entry = &shelf->entries[index];

	if (index != LIST_FREE)
	{
		entry->item = *item;
		entry->leaser = entry->settler = InvalidTransactionId;
		entry->lease_ends = 0;
		entry->next_in_bucket = NO_ENTRY;
		*find_link(shelf, &item->id) = index;
		move_to(shelf, index, LIST_OFFERED);
	}
	LWLockRelease(&shelf->lock);
	return index != LIST_FREE;
}

static EndedItem
take_off(Shelf *shelf, int16 index, ItemFate fate)
{
	Entry *entry = &shelf->entries[index];

	*find_link(shelf, &entry->item.id) = entry->next_in_bucket;
	move_to(shelf, index, LIST_FREE);
	return (EndedItem){entry->item, fate};
}

/*
 * A transaction that was running when the collection began counts as running throughout, so the
 * messages of one receipt are collected together.
 */
static ItemFate
judge(Entry *entry, Instant now, Snapshot snapshot, XactMemo *memo)
{
	if (entry->settler && XidInMVCCSnapshot(entry->settler, snapshot))
		return FATE_OPEN;
	if (entry->settler && fate_of(entry->settler, memo) == XACT_COMMITTED)
		return entry->intent;
	entry->settler = InvalidTransactionId;

	XactFate leaser = entry->leaser ? fate_of(entry->leaser, memo) : XACT_COMMITTED;

	if (leaser == XACT_ABORTED)
		return FATE_ROLLED_BACK;
	if (leaser == XACT_COMMITTED)
		entry->leaser = InvalidTransactionId;
	return now >= entry->lease_ends ? FATE_LEASE_ENDED : FATE_OPEN;
}

/* Takes off what has been settled as of the active snapshot, and leases that are over. */
int
shelf_collect(Shelf *shelf, EndedItem *ended)
{
	Instant now = clock_now();
	XactMemo memo = {0};
	int count = 0;

	LWLockAcquire(&shelf->lock, LW_EXCLUSIVE);
	for (int16 index = shelf->entries[LIST_TAKEN].next, next; index != LIST_TAKEN; index = next)
	{
		ItemFate fate = judge(&shelf->entries[index], now, GetActiveSnapshot(), &memo);

		next = shelf->entries[index].next;
		if (fate != FATE_OPEN)
			ended[count++] = take_off(shelf, index, fate);
	}
	LWLockRelease(&shelf->lock);
	return count;
}

/* Takes off what nobody has leased, the newest first. */
int
shelf_recall(Shelf *shelf, EndedItem *ended)
{
	int count = 0;

	LWLockAcquire(&shelf->lock, LW_EXCLUSIVE);
	while (shelf->offered > 0)
		ended[count++] = take_off(shelf, shelf->entries[LIST_OFFERED].previous, FATE_RECALLED);
	LWLockRelease(&shelf->lock);
	return count;
}

int
shelf_offered(const Shelf *shelf)
{
	return shelf->offered;
}

static bool
is_shelf_of(dsm_segment *segment, int32 sink_id)
{
	ShelfOwner owner = {MyDatabaseId, catalog()->extension, sink_id};
	const Shelf *shelf = dsm_segment_address(segment);

	return dsm_segment_map_length(segment) == sizeof(Shelf) &&
		   memcmp(&shelf->owner, &owner, sizeof(owner)) == 0 && !shelf->closed;
}

static dsm_segment *
attach_published(int32 sink_id)
{
	ScanKeyData key = key_equal(1, F_INT4EQ, Int32GetDatum(sink_id));
	Datum values[2];
	bool nulls[2];

	if (!table_find_row(catalog()->shelves, "shelves_pkey", SnapshotSelf, &key, 1, values, nulls,
						lengthof(values)))
		return NULL;

	dsm_handle handle = (dsm_handle) DatumGetInt64(values[1]);
	dsm_segment *segment = dsm_find_mapping(handle) ? NULL : dsm_attach(handle);

	if (!segment || is_shelf_of(segment, sink_id))
		return segment;
	dsm_detach(segment);
	return NULL;
}

/* NULL if no dispatcher keeps one for the sink just now. */
Shelf *
shelf_find(int32 sink_id)
{
	ListCell *cell;

	foreach(cell, attached_segments)
	{
		dsm_segment *segment = lfirst(cell);

		if (is_shelf_of(segment, sink_id))
			return dsm_segment_address(segment);
		if (((Shelf *) dsm_segment_address(segment))->closed)
		{
			attached_segments = foreach_delete_current(attached_segments, cell);
			dsm_detach(segment);
		}
	}

	dsm_segment *segment = attach_published(sink_id);

	if (!segment)
		return NULL;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	attached_segments = lappend(attached_segments, segment);
	MemoryContextSwitchTo(caller);
	dsm_pin_mapping(segment);
	return dsm_segment_address(segment);
}

/* Returns how many it got, oldest first. */
int
shelf_lease(Shelf *shelf, ShelfItem *items, int wanted, Instant until)
{
	TransactionId xid = GetCurrentTransactionId();
	TimestampTz now = GetCurrentTimestamp();
	int count = 0;

	LWLockAcquire(&shelf->lock, LW_EXCLUSIVE);
	for (int16 index = shelf->entries[LIST_OFFERED].next, next;
		 index != LIST_OFFERED && count < wanted; index = next)
	{
		Entry *entry = &shelf->entries[index];

		next = entry->next;
		if (entry->item.expires_at <= now)
			continue;
		entry->leaser = xid;
		entry->lease_ends = until;
		items[count++] = entry->item;
		move_to(shelf, index, LIST_TAKEN);
	}
	LWLockRelease(&shelf->lock);
	return count;
}

/* A late refusal would charge the message a second time for a lease that has ended. */
static bool
can_settle(const Entry *entry, ItemFate fate)
{
	if (entry->list != LIST_TAKEN)
		return fate != FATE_REFUSED;
	return !entry->settler || fate_of(entry->settler, &(XactMemo){0}) == XACT_ABORTED;
}

/* Gives the entry as it was found, or zeroes if there is none. */
static bool
try_to_settle(Shelf *shelf, const pg_uuid_t *id, ItemFate fate, TransactionId xid, Entry *found)
{
	LWLockAcquire(&shelf->lock, LW_EXCLUSIVE);

	int16 index = *find_link(shelf, id);

	*found = index == NO_ENTRY ? (Entry){0} : shelf->entries[index];

	bool is_open = index != NO_ENTRY && can_settle(found, fate);

	if (is_open)
	{
		shelf->entries[index].settler = xid;
		shelf->entries[index].intent = fate;
		move_to(shelf, index, LIST_TAKEN);
	}
	LWLockRelease(&shelf->lock);
	return is_open;
}

/* Whoever holds the lease, the first to commit wins. */
Settling
shelf_settle(Shelf *shelf, const pg_uuid_t *id, ItemFate fate)
{
	TransactionId xid = GetCurrentTransactionId();

	for (;;)
	{
		Entry found;

		if (try_to_settle(shelf, id, fate, xid, &found))
			return SETTLED_NOW;
		if (TransactionIdIsCurrentTransactionId(found.settler))
			return found.intent == FATE_REFUSED ? NOT_OPEN : ACKNOWLEDGED_BY_US_BEFORE;
		if (!found.settler || fate_of(found.settler, &(XactMemo){0}) == XACT_COMMITTED)
			return NOT_OPEN;
		XactLockTableWait(found.settler, NULL, NULL, XLTW_None);
	}
}
