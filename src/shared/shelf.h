/*
 * A pull sink's messages that consumers can lease, or have leased.  The dispatcher keeps them in
 * shared memory, so a lease writes nothing.
 *
 * Leasing and settling are marked with the consumer's transaction id, and count as that transaction
 * ends.  A message can be settled by one transaction only, which makes an acknowledgement exactly
 * once.  The durable record of it is a row in saga_outbox.receipts.
 *
 * A dispatcher that exits while leases are out leaves the shelf to the next one.  Meanwhile nothing
 * can be leased, but what has been can be settled.  The next dispatcher finds those entries without
 * a tag, and gives each its own when it comes to offer that message.
 *
 *   unattended ──take over──► attended ──exit with leases out──► unattended
 *                                └──────exit with none, or the sink is dropped──► closed
 */
#ifndef SHARED_SHELF_H
#define SHARED_SHELF_H

#include "storage/dsm.h"
#include "utils/uuid.h"

#include "util/clock.h"

#define SHELF_CAPACITY 4096

typedef struct Shelf Shelf;

typedef struct ShelfItem
{
	pg_uuid_t id;
	pg_uuid_t slot;
	TimestampTz expires_at;
	void *tag; /* the dispatcher's; NULL if an earlier one offered it */
	int attempt;
	bool parked;
} ShelfItem;

typedef enum ItemFate
{
	FATE_OPEN,
	FATE_ACKNOWLEDGED,
	FATE_ACKNOWLEDGED_FIRST, /* of several, so its id is the receipt's */
	FATE_REFUSED,
	FATE_ROLLED_BACK,
	FATE_LEASE_ENDED,
	FATE_RECALLED,
} ItemFate;

static inline bool
fate_is_acknowledged(ItemFate fate)
{
	return fate == FATE_ACKNOWLEDGED || fate == FATE_ACKNOWLEDGED_FIRST;
}

typedef struct EndedItem
{
	ShelfItem item;
	ItemFate fate;
} EndedItem;

typedef enum Settling
{
	SETTLED_NOW,
	ACKNOWLEDGED_BY_US_BEFORE,
	NOT_OPEN, /* it is not on the shelf, or is past being settled so */
} Settling;

/* For the dispatcher.  The arrays have room for SHELF_CAPACITY. */
extern dsm_segment *shelf_open(int32 sink_id);
extern int shelf_take_over(Shelf *shelf, pg_uuid_t *refused);
extern bool shelf_offer(Shelf *shelf, const ShelfItem *item);
extern int shelf_collect(Shelf *shelf, EndedItem *ended);
extern int shelf_recall(Shelf *shelf, EndedItem *ended);

/* For consumers.  A shelf stays valid until the next shelf_find(). */
extern Shelf *shelf_find(int32 sink_id);
extern int shelf_lease(Shelf *shelf, ShelfItem *items, int wanted, Instant until);
extern Settling shelf_settle(Shelf *shelf, const pg_uuid_t *id, ItemFate fate);

extern int shelf_offered(const Shelf *shelf);

#endif
