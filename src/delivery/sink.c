#include "postgres.h"

#include "utils/memutils.h"

#include "delivery/sink.h"
#include "storage/locks.h"

/* Bounds the entries that we can take in the server's lock table. */
#define SINK_LOCKS 1024

List *all_sinks;
static bool any_sink_locked;

PG_FUNCTION_INFO_V1(saga_outbox_lock_sink);
Datum
saga_outbox_lock_sink(PG_FUNCTION_ARGS)
{
	lock_acquire(LOCK_SPACE_ANY_SINK, 0, RowExclusiveLock, true);
	lock_acquire(LOCK_SPACE_SINK, PG_GETARG_INT32(0) % SINK_LOCKS, ExclusiveLock, true);
	PG_RETURN_VOID();
}

bool
sink_try_lock(int32 id)
{
	return !any_sink_locked || lock_acquire(LOCK_SPACE_SINK, id % SINK_LOCKS, ShareLock, false);
}

/* For assertions: whether this transaction keeps others from changing the sink. */
bool
sink_lock_is_held(int32 id)
{
	return lock_is_held(LOCK_SPACE_ANY_SINK, 0, ShareLock) ||
		   lock_is_held(LOCK_SPACE_SINK, id % SINK_LOCKS, ShareLock);
}

/* Call before taking the transaction's snapshot.  Usually one lock covers all sinks. */
void
sinks_lock(void)
{
	any_sink_locked = !lock_acquire(LOCK_SPACE_ANY_SINK, 0, ShareLock, false);
	for (int i = 0; i < list_length(all_sinks); i++)
		sink_at(i)->locked = !sink_try_lock(sink_at(i)->id);
}

/* As of the last round. */
bool
sinks_are_all_locked(void)
{
	for (int i = 0; i < list_length(all_sinks); i++)
		if (!sink_at(i)->locked)
			return false;
	return true;
}

void
sink_request(int32 id)
{
	static Statement query = {"SELECT saga_outbox.request($1)", {INT4OID}};

	query_run(&query, ARGUMENTS(argument(Int32GetDatum(id))));
}

Sink *
sink_find(int32 id)
{
	for (int i = list_length(all_sinks) - 1; i >= 0; i--)
		if (sink_at(i)->id == id)
			return sink_at(i);
	return NULL;
}

Sink *
sink_add(int32 id, const char *name)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "sink", ALLOCSET_START_SMALL_SIZES);
	Sink *sink = MemoryContextAllocZero(context, sizeof(Sink));
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	all_sinks = lappend(all_sinks, sink);
	MemoryContextSwitchTo(caller);
	sink->id = id;
	sink->name = MemoryContextStrdup(context, name);
	sink->context = context;
	sink->locked = any_sink_locked; /* it was not there to be tried */
	window_init(&sink->window, context);
	return sink;
}

void
sink_remove(Sink *sink)
{
	Assert(!sink->sending);
	window_clear(&sink->window);
	all_sinks = list_delete_ptr(all_sinks, sink);
	MemoryContextDelete(sink->context);
}
