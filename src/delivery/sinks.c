/*
 * A transaction that changes a sink locks it and leaves rows in saga_outbox.requests.  A
 * dispatcher neither reads the log for a locked sink nor writes its rows, and never waits for the
 * lock.  So a change takes effect exactly at its commit, and an open one delays that sink alone.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "delivery/alerts.h"
#include "delivery/channel.h"
#include "delivery/assign.h"
#include "delivery/erasure.h"
#include "delivery/feed.h"
#include "delivery/parking.h"
#include "delivery/progress.h"
#include "delivery/routes.h"
#include "delivery/send.h"
#include "delivery/sinks.h"
#include "delivery/withdrawals.h"
#include "shared/registry.h"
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
sinks_try_lock(int32 id)
{
	return !any_sink_locked || lock_acquire(LOCK_SPACE_SINK, id % SINK_LOCKS, ShareLock, false);
}

/* Call before taking the transaction's snapshot.  Usually one lock covers all sinks. */
void
sinks_lock(void)
{
	any_sink_locked = !lock_acquire(LOCK_SPACE_ANY_SINK, 0, ShareLock, false);
	for (int i = 0; i < list_length(all_sinks); i++)
		sink_at(i)->locked = !sinks_try_lock(sink_at(i)->id);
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
sinks_request(int32 id)
{
	static Statement query = {"SELECT saga_outbox.request($1)", {INT4OID}};

	query_run(&query, ARGUMENTS(argument(Int32GetDatum(id))));
}

/* If the row is locked, another share is doing the same. */
void
sinks_save_pause(Sink *sink)
{
	static Statement query = {
		"UPDATE saga_outbox.sink_definitions SET paused = true WHERE id = ("
		"SELECT id FROM saga_outbox.sink_definitions WHERE id = $1 AND NOT paused"
		" FOR NO KEY UPDATE SKIP LOCKED)",
		{INT4OID}};

	sink->pause_unsaved = false;
	if (query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id)))) == 0)
		return;
	alert_sink_paused(sink);
	if (sink->share.among > 1)
		sinks_request(sink->id);
}

static void
load_subscriptions(Sink *sink)
{
	static Statement query = {
		"SELECT covers, topics, match_headers FROM saga_outbox.subscriptions WHERE sink_id = $1",
		{INT4OID}};
	uint64 count = query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id))));
	MemoryContext caller = MemoryContextSwitchTo(sink->subscription_context);

	routes_forget();
	MemoryContextReset(sink->subscription_context);
	sink->subscriptions = NIL;
	for (uint64 i = 0; i < count; i++)
	{
		Subscription *subscription = palloc(sizeof(Subscription));
		NullableDatum headers = query_value(i, 2);

		*subscription =
			(Subscription){sink, spans_from_datum(query_datum(i, 0)),
						   filter_make(DatumGetArrayTypeP(query_datum(i, 1)),
									   headers.isnull ? NULL : DatumGetJsonbP(headers.value))};
		sink->subscriptions = lappend(sink->subscriptions, subscription);
	}
	MemoryContextSwitchTo(caller);
}

static Sink *
find_sink(int32 id)
{
	for (int i = list_length(all_sinks) - 1; i >= 0; i--)
		if (sink_at(i)->id == id)
			return sink_at(i);
	return NULL;
}

static Sink *
add_sink(int32 id, const char *name)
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
	sink->subscription_context =
		AllocSetContextCreate(context, "subscriptions", ALLOCSET_SMALL_SIZES);
	sink->locked = any_sink_locked; /* it was not there to be tried */
	window_init(&sink->window, context);
	alerts_init(sink);
	return sink;
}

void
sinks_forget(Sink *sink)
{
	channel_close_all(sink);
	send_forget(sink);
	window_clear(&sink->window);
	routes_forget();
	all_sinks = list_delete_ptr(all_sinks, sink);
	MemoryContextDelete(sink->context);
}

/* Returns NULL if the sink is no more, or we have no share of it. */
static Sink *
reload_sink(int32 id)
{
	static Statement query = {
		"SELECT name, kind, options, paused, owner, privileged, saga_outbox.is_misassigned(id, $3),"
		" (SELECT max(retry_at) FROM saga_outbox.progress"
		" WHERE sink_id = $1 AND dispatcher <> $2 AND state = 'throttled')"
		" FROM saga_outbox.sink_definitions WHERE id = $1 AND EXISTS ("
		"SELECT FROM saga_outbox.progress WHERE sink_id = $1 AND dispatcher = $2 AND NOT released)",
		{INT4OID, INT4OID, INT4OID}};
	Sink *sink = find_sink(id);
	bool is_new = sink == NULL;
	Spans unsettled;

	if (query_run(&query, ARGUMENTS(argument(Int32GetDatum(id)),
									argument(Int32GetDatum(registry_own_number())),
									argument(Int32GetDatum(registry_followers().size)))) == 0)
	{
		if (sink)
			sinks_forget(sink);
		return NULL;
	}

	SinkSetup setup = {query_text(0, 1), DatumGetJsonbPCopy(query_datum(0, 2)),
					   DatumGetObjectId(query_datum(0, 4)), DatumGetBool(query_datum(0, 5))};

	if (is_new)
		sink = add_sink(id, query_text(0, 0));
	sink->paused = DatumGetBool(query_datum(0, 3)) || sink->pause_unsaved;
	sink->share.leaving = DatumGetBool(query_datum(0, 6));
	sink->share.throttled_until =
		query_value(0, 7).isnull ? 0 : clock_from_wall(DatumGetTimestampTz(query_datum(0, 7)));
	if (is_new)
		unsettled = progress_load(sink);
	channel_recall(sink);
	channel_configure(sink, &setup);
	load_subscriptions(sink);
	parking_reload(sink);
	if (is_new)
		feed_restore(sink, &unsettled);
	return sink;
}

void
sinks_load_all(void)
{
	static Statement query = {"SELECT sink_id FROM saga_outbox.progress WHERE dispatcher = $1",
							  {INT4OID}};
	uint64 count = query_run(&query, ARGUMENTS(argument(Int32GetDatum(registry_own_number()))));
	SPITupleTable *ids = SPI_tuptable;

	for (uint64 i = 0; i < count; i++)
	{
		SPI_tuptable = ids;
		(void) reload_sink(DatumGetInt32(query_datum(i, 0)));
	}
}

static void
serve_request(int32 id, bool retry_now)
{
	Sink *sink = reload_sink(id);

	/* While we have a share of it, it cannot be assigned. */
	if (!sink && registry_is_leader())
	{
		assign_sink(id);
		sink = reload_sink(id);
	}
	if (!sink || !retry_now)
		return;
	breaker_probe_now(&sink->breaker);
	sink->share.throttled_until = 0;

	/* Other shares must not find the old pause in our row when they next reload the sink. */
	if (sink->breaker.state == BREAKER_THROTTLED)
		sink->progress.changed = sink->progress.must_save = true;
}

/*
 * The leader also takes what is left for dispatchers that do not run.  Erasures come last, to reach
 * the messages of a share that has just been taken up.
 */
void
sinks_serve_requests(void)
{
	static Statement query = {
		"WITH served AS ("
		"DELETE FROM saga_outbox.requests WHERE (1 << dispatcher) & $1 <> 0 RETURNING *) "
		"SELECT sink_id, bool_or(retry_now), NULL FROM served WHERE sink_id IS NOT NULL GROUP BY 1 "
		"UNION ALL SELECT NULL, false, erased FROM served WHERE erased IS NOT NULL",
		{INT4OID}};
	uint32 ours =
		1U << registry_own_number() | (registry_is_leader() ? ~registry_followers().running : 0);
	uint64 count = query_run(&query, ARGUMENTS(argument(Int32GetDatum((int32) ours))));
	SPITupleTable *requests = SPI_tuptable;

	withdrawals_expect();
	for (uint64 i = 0; i < count; i++)
	{
		SPI_tuptable = requests;
		if (query_value(i, 0).isnull)
			erasure_apply(DatumGetArrayTypePCopy(query_datum(i, 2)));
		else
			serve_request(DatumGetInt32(query_datum(i, 0)), DatumGetBool(query_datum(i, 1)));
	}
}
