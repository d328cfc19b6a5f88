/*
 * The postgres sink: a pool of connections, each with one request at a time.  They are made on
 * threads, since libpq blocks while it resolves a name, and are then used without blocking.
 *
 *      a request finds none idle               connected           the script ends
 *     ──────────────────────────► CONNECTING ────────────► BUSY ───────────────────► IDLE
 *                                                            ▲       a request        │
 *                                                            └────────────────────────┘
 *
 * A request that prepares a transaction is WAITING before it is BUSY, until it has a slot (see
 * slots.h).  Now and then one of those that wait is COUNTING the server's slots for all of them.
 *
 * A connection is removed when it cannot be made, breaks, times out or has been idle for a while.
 * While it is CONNECTING a thread uses its memory and the sink's, so a time-out or a closed sink
 * only takes its request away.  It is removed once the thread has ended.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "drivers/network.h"
#include "drivers/postgres/call_traits.h"
#include "drivers/postgres/pipeline.h"
#include "drivers/postgres/slots.h"
#include "util/event_loop.h"
#include "util/text.h"
#include "util/thread.h"
#include "roles/user_function.h"

#define IDLE_BEFORE_CLOSING SECONDS(30)

/* The other server keeps the time too, and its error leaves no doubt about the outcome. */
#define TIMEOUT_GRACE SECONDS(1)

typedef struct PostgresConfig
{
	char *conninfo;
	char *password;
	char *function;
	char *receipts;
	int batch_size;
} PostgresConfig;

typedef struct PostgresSink
{
	MemoryContext context;
	ConnectPlan *plan;
	ScriptNames names;
	Duration timeout;
	dlist_head idle;
	int connecting; /* connections that a thread is still making */
	bool closed;
} PostgresSink;

typedef enum PooledState
{
	POOLED_CONNECTING,
	POOLED_WAITING,
	POOLED_COUNTING,
	POOLED_BUSY,
	POOLED_IDLE,
} PooledState;

typedef struct PooledConnection
{
	Errand errand;
	PostgresSink *sink;
	PooledState state;
	Request *request; /* NULL while it is idle, or if it has been taken away */
	Instant deadline;
	dlist_node of_all;
	dlist_node of_idle;
	dlist_node of_waiting; /* while it is waiting or counting */
	SlotClaim slot;

	/* The thread writes these. */
	PGconn *connection;
	bool is_direct;
	char connect_error[POSTGRES_ERROR_SIZE];

	/* These are valid once it is connected. */
	Pipeline pipeline;
	int fd;
	uint32 watched;
} PooledConnection;

static void on_socket(int fd, uint32 events);
static void on_timer(void);

static EventSource source = {on_socket, on_timer};
static dlist_head all_connections = DLIST_STATIC_INIT(all_connections);
static dlist_head waiting = DLIST_STATIC_INIT(waiting);
static PooledConnection *connections_by_fd[MAX_DESCRIPTORS];

static const Option postgres_options[] = {
	{"conninfo", OPTION_TEXT, offsetof(PostgresConfig, conninfo), .required = true, .secret = true},
	{"password", OPTION_TEXT, offsetof(PostgresConfig, password), .secret = true},
	{"function", OPTION_TEXT, offsetof(PostgresConfig, function)},
	{"receipts", OPTION_TEXT, offsetof(PostgresConfig, receipts), "saga_outbox_receipts"},
	{"batch_size", OPTION_INTEGER, offsetof(PostgresConfig, batch_size), "100", 1, 10000},
	{NULL},
};

static const char *
quoted(const char *name)
{
	return name ? text_to_utf8(user_function_quote(name)) : NULL;
}

static void
postgres_validate(const void *options, const SinkFacts *facts)
{
	const PostgresConfig *config = options;

	connect_check_hosts(connect_make_plan(config->conninfo, config->password, facts));
	(void) quoted(config->function);
	(void) quoted(config->receipts);
}

static void *
postgres_open(const void *options, const SinkFacts *facts)
{
	static bool listening;
	const PostgresConfig *config = options;
	PostgresSink *sink = palloc(sizeof(PostgresSink));

	if (!listening)
		loop_add_source(&source);
	listening = true;
	*sink = (PostgresSink){
		CurrentMemoryContext,
		connect_make_plan(config->conninfo, config->password, facts),
		{text_to_utf8(text_lookup_name(facts->name)), quoted(config->function),
		 quoted(config->receipts)},
		facts->timeout,
	};
	dlist_init(&sink->idle);
	return sink;
}

static void
set_deadline(PooledConnection *pooled, Instant at)
{
	pooled->deadline = at;
	source.timer_at = Min(source.timer_at, at);
}

static void
watch(PooledConnection *pooled, uint32 events)
{
	loop_watch(&source, pooled->fd, pooled->watched, events);
	pooled->watched = events;
}

static bool
lacks_slot(PooledState state)
{
	return state == POOLED_WAITING || state == POOLED_COUNTING;
}

static void
set_state(PooledConnection *pooled, PooledState state)
{
	Assert(state != POOLED_IDLE || !pooled->request);
	if (pooled->state == POOLED_IDLE)
		dlist_delete(&pooled->of_idle);
	if (lacks_slot(state) && !lacks_slot(pooled->state))
		dlist_push_tail(&waiting, &pooled->of_waiting);
	if (!lacks_slot(state) && lacks_slot(pooled->state))
		dlist_delete(&pooled->of_waiting);
	pooled->state = state;
	if (state != POOLED_IDLE)
		return;
	dlist_push_head(&pooled->sink->idle, &pooled->of_idle);
	set_deadline(pooled, clock_now() + IDLE_BEFORE_CLOSING);
}

static void
remove_connection(PooledConnection *pooled)
{
	Assert(!pooled->request);
	if (pooled->state != POOLED_CONNECTING)
	{
		watch(pooled, 0);
		connections_by_fd[pooled->fd] = NULL;
		pipeline_close(&pooled->pipeline);
	}
	if (pooled->state == POOLED_IDLE)
		dlist_delete(&pooled->of_idle);
	if (lacks_slot(pooled->state))
		dlist_delete(&pooled->of_waiting);
	slots_end_claim(&pooled->slot, "");
	dlist_delete(&pooled->of_all);
	pfree(pooled);
}

/* Returns NULL if it has none. */
static Request *
take_request(PooledConnection *pooled)
{
	Request *request = pooled->request;

	if (request)
		network_request_ended();
	pooled->request = NULL;
	return request;
}

static void
finish(PooledConnection *pooled, const Report *report)
{
	Request *request = take_request(pooled);

	slots_end_claim(&pooled->slot, report->code);
	if (request)
		request->finish(request, report);
}

/* What has ended at once is left to the timer, as nothing may be finished from submit(). */
static void
run(PooledConnection *pooled, PooledState state, const Script *script)
{
	set_state(pooled, state);
	pipeline_start(&pooled->pipeline, script);
	watch(pooled, pipeline_advance(&pooled->pipeline));
	set_deadline(pooled, pipeline_is_done(&pooled->pipeline)
							 ? 0
							 : clock_now() + script->timeout + TIMEOUT_GRACE);
}

static void
start(PooledConnection *pooled, bool is_repeat)
{
	const Request *request = pooled->request;
	Script script = script_for(request, &pooled->sink->names, pooled->sink->timeout,
							   is_repeat || request->in_doubt || request->out_of_turn);

	run(pooled, POOLED_BUSY, &script);
}

/* Those that have waited longest go first. */
static void
serve_waiting(void)
{
	Instant now = clock_now();
	dlist_mutable_iter each;

	dlist_foreach_modify(each, &waiting)
	{
		PooledConnection *pooled = dlist_container(PooledConnection, of_waiting, each.cur);

		if (pooled->state == POOLED_COUNTING)
			continue;
		if (slots_admit(&pooled->slot, now))
			start(pooled, false);
		else if (slots_count_at(&pooled->slot) > now)
			set_deadline(pooled, slots_count_at(&pooled->slot));
		else
		{
			Script count = slots_begin_count(&pooled->slot, pooled->sink->timeout, now);

			run(pooled, POOLED_COUNTING, &count);
		}
	}
}

static void
begin_request(PooledConnection *pooled)
{
	if (slots_claim(&pooled->slot, pooled->request, pooled->sink->timeout))
	{
		set_state(pooled, POOLED_WAITING);
		serve_waiting();
	}
	else
		start(pooled, false);
}

/* Only a new count shows that there is no slot, so only then does a request give up waiting. */
static void
take_count(PooledConnection *counter)
{
	Instant now = clock_now();
	bool counted = slots_end_count(&counter->slot, counter->pipeline.report.answer, now);
	dlist_mutable_iter each;

	set_state(counter, POOLED_WAITING);
	serve_waiting();
	dlist_foreach_modify(each, &waiting)
	{
		PooledConnection *pooled = dlist_container(PooledConnection, of_waiting, each.cur);

		if (!counted || pooled->state != POOLED_WAITING ||
			pooled->slot.account != counter->slot.account || now < pooled->slot.gives_up_at)
			continue;
		finish(pooled, &(Report){OUTCOME_FAILED,
								 "waited in vain for a free prepared transaction;"
								 " raise max_prepared_transactions there",
								 .no_effect = true, .code = CODE_NO_SLOT});
		set_state(pooled, POOLED_IDLE);
	}
}

/* False if the connection or the count has failed.  That ends the request, which was not sent. */
static bool
keep_waiting(PooledConnection *pooled)
{
	Report *report = &pooled->pipeline.report;

	if (pooled->pipeline.broken ||
		(pooled->state == POOLED_COUNTING && report->outcome != OUTCOME_DELIVERED))
	{
		const char *error = pooled->state == POOLED_COUNTING ? report->error : NULL;

		*report =
			(Report){OUTCOME_FAILED, error ? error : "the connection was lost", .no_effect = true};
		return false;
	}
	if (pooled->state == POOLED_WAITING)
		serve_waiting();
	else if (report->answer)
		take_count(pooled);
	else
	{
		pooled->slot.may_not_count = true;
		slots_end_claim(&pooled->slot, "");
		begin_request(pooled);
	}
	return true;
}

static void
conclude_if_done(PooledConnection *pooled)
{
	if (!pipeline_is_done(&pooled->pipeline) || (lacks_slot(pooled->state) && keep_waiting(pooled)))
		return;
	if (pooled->request && pooled->pipeline.met_repeat && !pooled->pipeline.broken)
	{
		Assert(!pooled->pipeline.script.for_repeat);
		start(pooled, true);
		return;
	}
	finish(pooled, &pooled->pipeline.report);
	if (pooled->pipeline.broken)
		remove_connection(pooled);
	else
		set_state(pooled, POOLED_IDLE);
}

static void
on_socket(int fd, uint32 events)
{
	PooledConnection *pooled = connections_by_fd[fd];

	if (!pooled)
		return;
	watch(pooled, pipeline_advance(&pooled->pipeline));
	conclude_if_done(pooled);
}

static void
on_deadline(PooledConnection *pooled)
{
	if (pooled->state == POOLED_CONNECTING)
	{
		pooled->deadline = NEVER;
		finish(pooled, &(Report){OUTCOME_UNREACHABLE, "timed out connecting", .no_effect = true});
		return;
	}
	if (pooled->state == POOLED_IDLE || !pipeline_is_done(&pooled->pipeline))
		pipeline_break(&pooled->pipeline, "timed out");
	conclude_if_done(pooled);
}

static void
on_timer(void)
{
	Instant now = clock_now();
	dlist_mutable_iter each;

	dlist_foreach_modify(each, &all_connections)
	{
		PooledConnection *pooled = dlist_container(PooledConnection, of_all, each.cur);

		if (pooled->deadline <= now)
			on_deadline(pooled);
		else
			set_deadline(pooled, pooled->deadline);
	}
}

/* This runs on a thread of its own. */
static void
connect_on_thread(Errand *errand)
{
	PooledConnection *pooled = (PooledConnection *) errand;

	pooled->connection =
		connect_by_plan(pooled->sink->plan, pooled->sink->names.receipts, pooled->connect_error);
	pooled->is_direct = pooled->connection && connection_is_direct(pooled->connection);
}

static void
on_connected(Errand *errand)
{
	PooledConnection *pooled = (PooledConnection *) errand;
	PostgresSink *sink = pooled->sink;

	Assert(pooled->state == POOLED_CONNECTING && sink->connecting > 0);
	sink->connecting--;
	pooled->fd = PQsocket(pooled->connection);
	if (sink->closed || pooled->fd < 0 || pooled->fd >= MAX_DESCRIPTORS)
	{
		PQfinish(pooled->connection);
		finish(pooled, &(Report){OUTCOME_UNREACHABLE, pooled->connect_error, .no_effect = true});
		remove_connection(pooled);
		if (sink->closed && sink->connecting == 0)
			MemoryContextDelete(sink->context);
		return;
	}
	pooled->state = POOLED_BUSY;
	connections_by_fd[pooled->fd] = pooled;
	pipeline_open(&pooled->pipeline, pooled->connection, pooled->is_direct);
	watch(pooled, EPOLLIN);
	if (pooled->request)
		begin_request(pooled);
	else
		conclude_if_done(pooled);
}

static void
postgres_submit(void *connection, Request *request)
{
	PostgresSink *sink = connection;

	network_request_began();
	if (!dlist_is_empty(&sink->idle))
	{
		PooledConnection *pooled = dlist_head_element(PooledConnection, of_idle, &sink->idle);

		Assert(pooled->state == POOLED_IDLE && !pooled->request);
		pooled->request = request;
		begin_request(pooled);
		return;
	}

	PooledConnection *pooled = MemoryContextAlloc(sink->context, sizeof(PooledConnection));

	*pooled = (PooledConnection){{connect_on_thread, on_connected},
								 sink,
								 .connect_error = "could not start a thread",
								 .request = request};
	dlist_push_tail(&all_connections, &pooled->of_all);
	set_deadline(pooled, clock_now() + Max(sink->timeout, SECONDS(10)) + TIMEOUT_GRACE);
	sink->connecting++;
	thread_run_errand(&pooled->errand);
}

static void
postgres_flush(void *connection)
{
	/* Each request has left by itself. */
}

static void
postgres_close(void *connection)
{
	PostgresSink *sink = connection;
	dlist_mutable_iter each;

	sink->closed = true;
	dlist_foreach_modify(each, &all_connections)
	{
		PooledConnection *pooled = dlist_container(PooledConnection, of_all, each.cur);

		if (pooled->sink != sink)
			continue;
		(void) take_request(pooled);
		if (pooled->state != POOLED_CONNECTING)
			remove_connection(pooled);
	}
	if (sink->connecting > 0)
		MemoryContextSetParent(sink->context, TopMemoryContext);
}

static int
postgres_batch_size(const void *config)
{
	return ((const PostgresConfig *) config)->batch_size;
}

const Driver postgres_driver = {
	.kind = "postgres",
	.options = postgres_options,
	.config_size = sizeof(PostgresConfig),
	.default_concurrency = 8,
	.connects_per_request = true,

	/* A handover would hold back a confirm that a request in flight waits for. */
	.leader_only = true,
	.validate = postgres_validate,
	.batch_size = postgres_batch_size,
	.open = postgres_open,
	.submit = postgres_submit,
	.flush = postgres_flush,
	.close = postgres_close,
};
