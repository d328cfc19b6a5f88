#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "saga/plan_cache.h"

#define CAPACITY 16

/* A larger one is kept only until a later transaction needs another. */
#define LARGEST_KEPT ((Size) 128 * 1024)

typedef struct Entry
{
	MemoryContext context; /* NULL in a free entry */
	Datum plan;
	const Definition *definition;
	TimestampTz used_in; /* the start of a transaction */
} Entry;

static Entry entries[CAPACITY];

static void
evict(Entry *entry)
{
	if (entry->context)
		MemoryContextDelete(entry->context);
	*entry = (Entry){NULL};
}

/* NULL if this transaction may still refer to all of them. */
static Entry *
make_room(TimestampTz transaction)
{
	Entry *oldest = NULL;

	for (Entry *entry = entries; entry < entries + CAPACITY; entry++)
	{
		if (entry->used_in == transaction)
			continue;
		if (entry->context && MemoryContextMemAllocated(entry->context, false) > LARGEST_KEPT)
			evict(entry);
		if (!oldest || entry->used_in < oldest->used_in)
			oldest = entry;
	}
	if (oldest)
		evict(oldest);
	return oldest;
}

const Definition *
plan_cache_get(Jsonb *plan, Definition *(*parse)(Jsonb *plan))
{
	TimestampTz transaction = GetCurrentTransactionStartTimestamp();
	Entry *entry;

	for (entry = entries; entry < entries + CAPACITY; entry++)
		if (entry->context && datumIsEqual(entry->plan, JsonbPGetDatum(plan), false, -1))
		{
			entry->used_in = transaction;
			return entry->definition;
		}
	if (!(entry = make_room(transaction)))
		return parse(plan);

	/* It goes with the caller's memory if the plan is refused. */
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "saga plan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Jsonb *copy = DatumGetJsonbPCopy(JsonbPGetDatum(plan));
	const Definition *definition = parse(copy);

	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, TopMemoryContext);
	*entry = (Entry){context, JsonbPGetDatum(copy), definition, transaction};
	return definition;
}
