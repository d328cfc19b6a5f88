#include "postgres.h"

#include "delivery/assign.h"
#include "delivery/channel.h"
#include "delivery/erasure.h"
#include "delivery/feed.h"
#include "delivery/progress.h"
#include "delivery/reload.h"
#include "delivery/retries.h"
#include "delivery/routes.h"
#include "delivery/send.h"
#include "delivery/status.h"
#include "delivery/withdrawals.h"
#include "shared/registry.h"

void
unload_sink(Sink *sink)
{
	channel_close_all(sink);
	send_forget(sink);
	routes_forget();
	sink_remove(sink);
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
	Sink *sink = sink_find(id);
	bool is_new = sink == NULL;
	Spans unsettled;

	if (query_run(&query, ARGUMENTS(argument(Int32GetDatum(id)),
									argument(Int32GetDatum(registry_own_number())),
									argument(Int32GetDatum(registry_followers().size)))) == 0)
	{
		if (sink)
			unload_sink(sink);
		return NULL;
	}

	SinkSetup setup = {query_text(0, 1), DatumGetJsonbPCopy(query_datum(0, 2)),
					   DatumGetObjectId(query_datum(0, 4)), DatumGetBool(query_datum(0, 5))};

	if (is_new)
		sink = sink_add(id, query_text(0, 0));
	status_load_pause(sink, DatumGetBool(query_datum(0, 3)));
	sink->leaving = DatumGetBool(query_datum(0, 6));
	sink->throttled_until =
		query_value(0, 7).isnull ? 0 : clock_from_wall(DatumGetTimestampTz(query_datum(0, 7)));
	if (is_new)
		unsettled = progress_load(sink);
	channel_recall(sink);
	channel_configure(sink, &setup);
	routes_load(sink);
	retries_reload(sink);
	if (is_new)
		feed_restore(sink, &unsettled);
	return sink;
}

void
reload_all_sinks(void)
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
	channel_try_now(sink);
	sink->throttled_until = 0;
}

/*
 * The leader also takes what is left for dispatchers that do not run.  Erasures come last, to reach
 * the messages of a share that has just been taken up.
 */
void
reload_requested_sinks(void)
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
