/* The pull sink: it puts messages on a shelf (shared/shelf.h), where consumers lease them. */
#include "postgres.h"

#include "commands/async.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "drivers/driver.h"
#include "drivers/notify.h"
#include "shared/registry.h"
#include "shared/shelf.h"
#include "util/locks.h"
#include "util/query.h"

/* The server has five segments for each connection, and needs some for queries and statistics. */
#define SHELVES_PER_CONNECTION 3

#define REFUSED_BY_CONSUMER "the consumer refused it"

typedef struct PullConfig
{
	char *channel;
} PullConfig;

/* Leases outlast a change of options, so all connections of a sink are this one. */
typedef struct Counter
{
	int32 sink_id;
	const char *sink_name;
	int references;
	MemoryContext context;
	char channel[NAMEDATALEN]; /* empty for none */

	dsm_segment *segment;
	Shelf *shelf;       /* NULL until an earlier dispatcher's acknowledgements are known */
	HTAB *acknowledged; /* ids that have a receipt of their own, and have not been submitted */
	List *waiting;      /* requests that are not on the shelf yet */
	TimestampTz first_expiry;
	bool owes_wake_up;
} Counter;

static List *counters;
static EndedItem ended[SHELF_CAPACITY];

static const Option pull_options[] = {
	{"channel", OPTION_TEXT, offsetof(PullConfig, channel)},
	{NULL},
};

static void
pull_validate(const void *options, const SinkFacts *sink)
{
	const PullConfig *config = options;

	if (config->channel)
		notify_check_channel(config->channel);
}

static void
check_room_for(int64 sinks)
{
	int limit = SHELVES_PER_CONNECTION * MaxConnections;

	registry_attach();
	if (sinks + registry_pull_sinks_elsewhere() > limit)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("the server has room for only %d pull sinks; raise max_connections", limit));
}

PG_FUNCTION_INFO_V1(saga_outbox_check_room_for_pull_sinks);
Datum
saga_outbox_check_room_for_pull_sinks(PG_FUNCTION_ARGS)
{
	check_room_for(PG_GETARG_INT64(0));
	PG_RETURN_VOID();
}

/* max_connections may have been lowered.  Raising while a sink is opened stops that sink alone. */
static dsm_segment *
open_shelf(int32 sink_id)
{
	check_room_for(list_length(counters) + 1);
	return shelf_open(sink_id);
}

static Counter *
counter_of(const SinkFacts *sink)
{
	ListCell *cell;

	foreach(cell, counters)
		if (((Counter *) lfirst(cell))->sink_id == sink->id)
			return lfirst(cell);

	dsm_segment *segment = open_shelf(sink->id);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "pull", ALLOCSET_SMALL_SIZES);
	Counter *counter = MemoryContextAlloc(context, sizeof(Counter));

	*counter = (Counter){sink->id, sink->name, .context = context, .segment = segment,
						 .first_expiry = NEVER};
	counters = lappend(counters, counter);
	registry_note_pull_sinks(list_length(counters));
	MemoryContextSwitchTo(caller);
	return counter;
}

static void *
pull_open(const void *options, const SinkFacts *sink)
{
	const PullConfig *config = options;
	Counter *counter = counter_of(sink);

	counter->references++;
	strlcpy(counter->channel, config->channel ? config->channel : "", sizeof(counter->channel));
	return counter;
}

static void
pull_submit(void *connection, Request *request)
{
	Counter *counter = connection;
	MemoryContext caller = MemoryContextSwitchTo(counter->context);

	counter->waiting = lappend(counter->waiting, request);
	MemoryContextSwitchTo(caller);
}

/* False if there is no room for it. */
static bool
shelve(Counter *counter, Request *request)
{
	const Message *message = request->message;

	if (hash_get_num_entries(counter->acknowledged) > 0 &&
		hash_search(counter->acknowledged, &message->id, HASH_REMOVE, NULL))
	{
		request->finish(request, &(Report){OUTCOME_DELIVERED, .left_receipt = true});
		return true;
	}
	counter->first_expiry = Min(counter->first_expiry, message->expires_at);
	counter->owes_wake_up |= shelf_offered(counter->shelf) == 0;
	return shelf_offer(counter->shelf,
					   &(ShelfItem){message->id, message->slot, message->expires_at, request,
									request->attempt, request->out_of_turn});
}

static void
shelve_waiting(Counter *counter)
{
	int count = 0;

	while (counter->shelf && count < list_length(counter->waiting) &&
		   shelve(counter, list_nth(counter->waiting, count)))
		count++;
	counter->waiting = list_delete_first_n(counter->waiting, count);
}

static void
wake_consumers(void *arg)
{
	const Counter *counter = arg;

	Async_Notify(counter->channel, counter->sink_name);
}

static void
pull_flush(void *connection)
{
	Counter *counter = connection;

	shelve_waiting(counter);
	if (counter->owes_wake_up && counter->channel[0])
		counter->owes_wake_up = notify_in_transaction(wake_consumers, counter) != 0;
}

static const char *
take_refusal(const Counter *counter, const pg_uuid_t *id)
{
	static Statement query = {
		"DELETE FROM saga_outbox.refusals WHERE id = $1 AND sink_id = $2 RETURNING error",
		{UUIDOID, INT4OID}};
	uint64 count = query_run(
		&query, ARGUMENTS(argument(UUIDPGetDatum(id)), argument(Int32GetDatum(counter->sink_id))));
	const char *error = count > 0 ? query_text(0, 0) : "";

	return *error ? error : REFUSED_BY_CONSUMER;
}

/* No consumer's failure is an outage, so each is a refusal. */
static Report
report_of(const Counter *counter, const EndedItem *end)
{
	switch (end->fate)
	{
		case FATE_REFUSED:
			return (Report){OUTCOME_REFUSED, take_refusal(counter, &end->item.id),
							.error_kind = REFUSED_BY_CONSUMER};
		case FATE_ROLLED_BACK:
			return (Report){OUTCOME_REFUSED, "the transaction that leased it was rolled back",
							.waited = end->item.attempt == 1};
		case FATE_LEASE_ENDED:
			return (Report){OUTCOME_REFUSED, "the lease ended with no acknowledgement",
							.waited = true};
		case FATE_RECALLED:
			return (Report){OUTCOME_RECALLED};
		default:
			return (Report){OUTCOME_DELIVERED,
							.left_receipt = end->fate == FATE_ACKNOWLEDGED_FIRST};
	}
}

static NullableDatum
ids_argument(pg_uuid_t *ids, int count)
{
	Datum *elements = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		elements[i] = UUIDPGetDatum(&ids[i]);
	return argument(
		PointerGetDatum(construct_array(elements, count, UUIDOID, UUID_LEN, false, TYPALIGN_CHAR)));
}

/*
 * A receipt is removed once progress has passed its first message.  That would be too early for a
 * message that an earlier dispatcher offered and we have not come to, so then each gets its own.
 */
static bool
split_receipts_if_needed(const Counter *counter, int count)
{
	static Statement query = {"SELECT saga_outbox.split_receipts($1, $2)", {INT4OID, UUIDARRAYOID}};
	bool needed = false;
	int first_count = 0;

	for (int i = 0; i < count; i++)
		needed |= !ended[i].item.tag && fate_is_acknowledged(ended[i].fate);
	if (!needed)
		return false;

	pg_uuid_t *firsts = palloc(count * sizeof(pg_uuid_t));

	for (int i = 0; i < count; i++)
		if (ended[i].fate == FATE_ACKNOWLEDGED_FIRST)
			firsts[first_count++] = ended[i].item.id;
	query_run(&query, ARGUMENTS(argument(Int32GetDatum(counter->sink_id)),
								ids_argument(firsts, first_count)));
	return true;
}

static void
finish_ended(const Counter *counter, int count)
{
	bool split = split_receipts_if_needed(counter, count);

	for (int i = 0; i < count; i++)
	{
		Request *request = ended[i].item.tag;
		Report report = report_of(counter, &ended[i]);

		report.left_receipt |= split && report.outcome == OUTCOME_DELIVERED;
		if (request)
			request->finish(request, &report);
		else if (report.outcome == OUTCOME_DELIVERED)
			hash_search(counter->acknowledged, &ended[i].item.id, HASH_ENTER, NULL);
	}
}

static void
pull_recall(void *connection)
{
	Counter *counter = connection;

	while (counter->waiting != NIL)
	{
		Request *request = llast(counter->waiting);

		counter->waiting = list_delete_last(counter->waiting);
		request->finish(request, &(Report){OUTCOME_RECALLED});
	}
	if (counter->shelf)
		finish_ended(counter, shelf_recall(counter->shelf, ended));
	counter->first_expiry = NEVER;
}

/* The lock shows that no transaction that settled something under an earlier dispatcher is still
 * open. */
static void
take_over(Counter *counter)
{
	static Statement query = {"SELECT saga_outbox.open_shelf($1, $2, $3)",
							  {INT4OID, INT8OID, UUIDARRAYOID}};

	if (!lock_acquire(LOCK_SPACE_SHELF, counter->sink_id, ExclusiveLock, false))
		return;
	counter->shelf = dsm_segment_address(counter->segment);

	pg_uuid_t *refused = palloc(SHELF_CAPACITY * sizeof(pg_uuid_t));
	int refused_count = shelf_take_over(counter->shelf, refused);
	uint64 count =
		query_run(&query, ARGUMENTS(argument(Int32GetDatum(counter->sink_id)),
									argument(Int64GetDatum(dsm_segment_handle(counter->segment))),
									ids_argument(refused, refused_count)));
	HASHCTL layout = {.keysize = UUID_LEN, .entrysize = UUID_LEN, .hcxt = counter->context};

	counter->acknowledged =
		hash_create("acknowledged", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	for (uint64 i = 0; i < count; i++)
		hash_search(counter->acknowledged, DatumGetUUIDP(query_datum(i, 0)), HASH_ENTER, NULL);
}

/* What is recalled comes straight back, unless it has expired. */
static void
pull_collect(void *connection)
{
	Counter *counter = connection;

	if (!counter->shelf)
		take_over(counter);
	if (!counter->shelf)
		return;
	finish_ended(counter, shelf_collect(counter->shelf, ended));
	if (counter->waiting != NIL || counter->first_expiry <= GetCurrentTimestamp())
		pull_recall(counter);
}

static void
pull_close(void *connection)
{
	Counter *counter = connection;

	if (--counter->references > 0)
		return;
	dsm_detach(counter->segment);
	counters = list_delete_ptr(counters, counter);
	registry_note_pull_sinks(list_length(counters));
	MemoryContextDelete(counter->context);
}

const Driver pull_driver = {
	.kind = "pull",
	.options = pull_options,
	.config_size = sizeof(PullConfig),
	.default_concurrency = SHELF_CAPACITY,
	.leader_only = true,
	.validate = pull_validate,
	.open = pull_open,
	.submit = pull_submit,
	.flush = pull_flush,
	.close = pull_close,
	.collect = pull_collect,
	.recall = pull_recall,
};
