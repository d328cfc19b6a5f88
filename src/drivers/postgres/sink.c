/*
 * The postgres sink: a pool of connections, each with one request at a time.  They are made on
 * threads, since libpq blocks while it resolves a name, and then used without blocking.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "drivers/network.h"
#include "drivers/postgres/pipeline.h"
#include "util/event_loop.h"
#include "util/text.h"
#include "util/thread.h"
#include "util/user_function.h"

#define IDLE_BEFORE_CLOSING SECONDS(30)

/* The other server keeps the time too, and its error leaves no doubt about the outcome. */
#define TIMEOUT_GRACE SECONDS(1)

typedef struct RemoteConfig
{
	char *conninfo;
	char *password;
	char *function;
	char *receipts;
	int batch_size;
} RemoteConfig;

typedef struct Remote
{
	MemoryContext context;
	DialPlan *plan;
	RemoteNames names;
	Duration timeout;
	dlist_head idle;
	int dialing;
	bool closed;
} Remote;

typedef struct Member
{
	Errand errand;
	Remote *remote;
	Link link; /* its connection is NULL until it has been dialed */
	PGconn *dialed;
	bool is_direct;
	char dial_error[REMOTE_ERROR_SIZE];
	int fd;
	uint32 watched;
	Request *request; /* NULL while it is idle */
	Instant deadline;
	dlist_node of_all;
	dlist_node of_idle;
	bool is_idle;
} Member;

static void on_socket(int fd, uint32 events);
static void on_timer(void);

static EventSource source = {on_socket, on_timer};
static dlist_head all_members = DLIST_STATIC_INIT(all_members);
static Member *members_by_fd[MAX_DESCRIPTORS];

static const Option remote_options[] = {
	{"conninfo", OPTION_TEXT, offsetof(RemoteConfig, conninfo), .required = true, .secret = true},
	{"password", OPTION_TEXT, offsetof(RemoteConfig, password), .secret = true},
	{"function", OPTION_TEXT, offsetof(RemoteConfig, function)},
	{"receipts", OPTION_TEXT, offsetof(RemoteConfig, receipts), "saga_outbox_receipts"},
	{"batch_size", OPTION_INTEGER, offsetof(RemoteConfig, batch_size), "100", 1, 10000},
	{NULL},
};

static const char *
quoted(const char *name)
{
	return name ? text_to_utf8(user_function_quote(name)) : NULL;
}

static void
remote_validate(const void *options, const SinkFacts *sink)
{
	const RemoteConfig *config = options;

	dial_check_hosts(dial_plan(config->conninfo, config->password, sink));
	(void) quoted(config->function);
	(void) quoted(config->receipts);
}

static void *
remote_open(const void *options, const SinkFacts *sink)
{
	static bool listening;
	const RemoteConfig *config = options;
	Remote *remote = palloc(sizeof(Remote));

	if (!listening)
		loop_add_source(&source);
	listening = true;
	*remote = (Remote){
		CurrentMemoryContext,
		dial_plan(config->conninfo, config->password, sink),
		{text_to_utf8(text_lookup_name(sink->name)), quoted(config->function),
		 quoted(config->receipts)},
		sink->timeout,
	};
	dlist_init(&remote->idle);
	return remote;
}

static void
set_deadline(Member *member, Instant at)
{
	member->deadline = at;
	source.timer_at = Min(source.timer_at, at);
}

static void
watch(Member *member, uint32 events)
{
	loop_watch(&source, member->fd, member->watched, events);
	member->watched = events;
}

static void
set_idle(Member *member, bool idle)
{
	if (idle && !member->is_idle)
		dlist_push_head(&member->remote->idle, &member->of_idle);
	else if (!idle && member->is_idle)
		dlist_delete(&member->of_idle);
	member->is_idle = idle;
	if (idle)
		set_deadline(member, clock_now() + IDLE_BEFORE_CLOSING);
}

static void
remove_member(Member *member)
{
	if (member->link.connection)
	{
		watch(member, 0);
		members_by_fd[member->fd] = NULL;
		link_close(&member->link);
	}
	set_idle(member, false);
	dlist_delete(&member->of_all);
	pfree(member);
}

/* NULL if it has none. */
static Request *
take_request(Member *member)
{
	Request *request = member->request;

	if (request)
		network_request_ended();
	member->request = NULL;
	return request;
}

static void
finish(Member *member, const Report *report)
{
	Request *request = take_request(member);

	if (request)
		request->finish(request, report);
}

static void
conclude_if_done(Member *member)
{
	if (!link_is_done(&member->link))
		return;
	finish(member, &member->link.report);
	if (member->link.broken)
		remove_member(member);
	else
		set_idle(member, true);
}

/* What has ended at once is left to the timer, as nothing may be finished from submit(). */
static void
start(Member *member)
{
	Script script = script_for(member->request, &member->remote->names, member->remote->timeout);

	set_idle(member, false);
	link_start(&member->link, &script);
	watch(member, link_advance(&member->link));
	set_deadline(member,
				 link_is_done(&member->link) ? 0 : clock_now() + script.timeout + TIMEOUT_GRACE);
}

static void
on_socket(int fd, uint32 events)
{
	Member *member = members_by_fd[fd];

	if (!member)
		return;
	watch(member, link_advance(&member->link));
	conclude_if_done(member);
}

static void
meet_deadline(Member *member)
{
	if (!member->link.connection)
	{
		member->deadline = NEVER;
		finish(member, &(Report){OUTCOME_UNREACHABLE, "timed out connecting", .no_effect = true});
		return;
	}
	if (member->is_idle || !link_is_done(&member->link))
		link_break(&member->link, "timed out");
	conclude_if_done(member);
}

static void
on_timer(void)
{
	Instant now = clock_now();
	dlist_mutable_iter each;

	dlist_foreach_modify(each, &all_members)
	{
		Member *member = dlist_container(Member, of_all, each.cur);

		if (member->deadline <= now)
			meet_deadline(member);
		else
			set_deadline(member, member->deadline);
	}
}

static void
dial_member(Errand *errand)
{
	Member *member = (Member *) errand;

	member->dialed = dial(member->remote->plan, member->remote->names.receipts, member->dial_error);
	member->is_direct = member->dialed && dial_is_direct(member->dialed);
}

static void
admit_member(Errand *errand)
{
	Member *member = (Member *) errand;
	Remote *remote = member->remote;

	remote->dialing--;
	member->fd = PQsocket(member->dialed);
	if (remote->closed || member->fd < 0 || member->fd >= MAX_DESCRIPTORS)
	{
		PQfinish(member->dialed);
		finish(member, &(Report){OUTCOME_UNREACHABLE, member->dial_error, .no_effect = true});
		remove_member(member);
		if (remote->closed && remote->dialing == 0)
			MemoryContextDelete(remote->context);
		return;
	}
	members_by_fd[member->fd] = member;
	link_open(&member->link, member->dialed, member->is_direct);
	watch(member, EPOLLIN);
	if (member->request)
		start(member);
	else
		conclude_if_done(member);
}

static void
remote_submit(void *connection, Request *request)
{
	Remote *remote = connection;

	network_request_began();
	if (!dlist_is_empty(&remote->idle))
	{
		Member *member = dlist_head_element(Member, of_idle, &remote->idle);

		member->request = request;
		start(member);
		return;
	}

	Member *member = MemoryContextAlloc(remote->context, sizeof(Member));

	*member = (Member){{dial_member, admit_member},
					   remote,
					   .dial_error = "could not start a thread",
					   .request = request};
	dlist_push_tail(&all_members, &member->of_all);
	set_deadline(member, clock_now() + Max(remote->timeout, SECONDS(10)) + TIMEOUT_GRACE);
	remote->dialing++;
	thread_run_errand(&member->errand);
}

static void
remote_flush(void *connection)
{
	/* Each request has left by itself. */
}

static void
remote_close(void *connection)
{
	Remote *remote = connection;
	dlist_mutable_iter each;

	remote->closed = true;
	dlist_foreach_modify(each, &all_members)
	{
		Member *member = dlist_container(Member, of_all, each.cur);

		if (member->remote != remote)
			continue;
		(void) take_request(member);
		if (member->link.connection)
			remove_member(member);
	}
	if (remote->dialing > 0)
		MemoryContextSetParent(remote->context, TopMemoryContext);
}

static int
remote_batch_size(const void *config)
{
	return ((const RemoteConfig *) config)->batch_size;
}

const Driver postgres_driver = {
	.kind = "postgres",
	.options = remote_options,
	.config_size = sizeof(RemoteConfig),
	.default_concurrency = 8,
	.connects_per_request = true,
	.leader_only =
		true, /* a handover would hold back a confirm that a request in flight waits for */
	.validate = remote_validate,
	.batch_size = remote_batch_size,
	.open = remote_open,
	.submit = remote_submit,
	.flush = remote_flush,
	.close = remote_close,
};
