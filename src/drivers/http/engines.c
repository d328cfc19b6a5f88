#include "postgres.h"

#include <pthread.h>
#include <unistd.h>

#include "utils/memutils.h"

#include "drivers/http/engine.h"
#include "drivers/http/engines.h"
#include "util/doorbell.h"
#include "util/event_loop.h"
#include "util/lists.h"
#include "util/settings.h"
#include "util/thread.h"

/* Below this, handing a transfer to a thread would only add to its latency. */
#define LIGHT_LOAD 8

#define EVENTS_PER_WAIT 64

typedef struct Sender
{
	Engine engine;
	int load;          /* these two are the dispatcher's */
	dlist_head to_add; /* at the next flush */

	int epoll_fd;
	int doorbell;
	pthread_mutex_t engine_mutex;
	pthread_mutex_t lists_mutex; /* taken second, and briefly */
	dlist_head handed_over;
	dlist_head handed_back;
} Sender;

static void on_socket(int fd, uint32 events);
static void on_timer(void);

static EventSource source = {on_socket, on_timer};
static Sender *senders[MAX_HTTP_THREADS];
static int sender_count;
static int dispatcher_doorbell;
static bool needs_flush;
static void (*conclude_transfer)(HttpTransfer *transfer);

static HttpTransfer *
pop_transfer(dlist_head *list)
{
	HttpTransfer *transfer = dlist_container(HttpTransfer, node, dlist_pop_head_node(list));

	transfer->is_queued = false;
	return transfer;
}

static void
conclude_all(Sender *sender, dlist_head *ended)
{
	while (!dlist_is_empty(ended))
	{
		HttpTransfer *transfer = pop_transfer(ended);

		transfer->sender = NULL;
		sender->load--;
		conclude_transfer(transfer);
	}
}

static void
follow_own_engine(void)
{
	conclude_all(senders[0], &senders[0]->engine.ended);
	source.timer_at = needs_flush ? 0 : senders[0]->engine.timer_at;
}

/* Moves one list of a sender's to another, and rings if the other side may be asleep. */
static void
pass_on(Sender *sender, dlist_head *from, dlist_head *to, int doorbell)
{
	pthread_mutex_lock(&sender->lists_mutex);

	bool ring = doorbell >= 0 && dlist_is_empty(to) && !dlist_is_empty(from);

	dlist_move_all(from, to);
	pthread_mutex_unlock(&sender->lists_mutex);
	if (ring)
		doorbell_ring(doorbell);
}

static void
on_socket(int fd, uint32 events)
{
	if (fd != dispatcher_doorbell)
	{
		engine_on_socket(&senders[0]->engine, fd, events);
		follow_own_engine();
		return;
	}
	doorbell_silence(fd);
	for (int i = 1; i < sender_count; i++)
	{
		dlist_head ended = DLIST_STATIC_INIT(ended);

		pass_on(senders[i], &senders[i]->handed_back, &ended, -1);
		conclude_all(senders[i], &ended);
	}
}

static void
add_all(Sender *sender, dlist_head *transfers)
{
	while (!dlist_is_empty(transfers))
		engine_add(&sender->engine, pop_transfer(transfers));
}

/* The threads come first, so that they work while the dispatcher does. */
static void
on_timer(void)
{
	needs_flush = false;
	for (int i = 1; i < sender_count; i++)
		pass_on(senders[i], &senders[i]->to_add, &senders[i]->handed_over, senders[i]->doorbell);
	add_all(senders[0], &senders[0]->to_add);
	engine_on_timer(&senders[0]->engine);
	follow_own_engine();
}

static void
serve(Sender *sender, const struct epoll_event *events, int count)
{
	dlist_head added = DLIST_STATIC_INIT(added);

	for (int i = 0; i < count; i++)
		if ((int) events[i].data.u64 == sender->doorbell)
			doorbell_silence(sender->doorbell);
		else
			engine_on_socket(&sender->engine, (int) events[i].data.u64, events[i].events);
	pass_on(sender, &sender->engine.ended, &sender->handed_back, dispatcher_doorbell);
	pass_on(sender, &sender->handed_over, &added, -1);

	bool any_added = !dlist_is_empty(&added);

	add_all(sender, &added);
	if (any_added || sender->engine.timer_at <= clock_now())
		engine_on_timer(&sender->engine);
	pass_on(sender, &sender->engine.ended, &sender->handed_back, dispatcher_doorbell);
}

static void *
run_sender(void *arg)
{
	Sender *sender = arg;
	struct epoll_event events[EVENTS_PER_WAIT];

	for (Instant wake_at = NEVER;;)
	{
		int count =
			epoll_wait(sender->epoll_fd, events, EVENTS_PER_WAIT, (int) clock_ms_until(wake_at));

		pthread_mutex_lock(&sender->engine_mutex);
		serve(sender, events, count);
		wake_at = sender->engine.timer_at;
		pthread_mutex_unlock(&sender->engine_mutex);
	}
	return NULL;
}

static bool
watch(Engine *engine, int fd, uint32 old_events, uint32 new_events)
{
	if (engine == &senders[0]->engine)
		return loop_watch(&source, fd, old_events, new_events);
	return epoll_change(((Sender *) engine)->epoll_fd, fd, (uint32) fd, old_events, new_events);
}

static void
start_thread(Sender *sender)
{
	sender->doorbell = doorbell_make();
	if ((sender->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
		!watch(&sender->engine, sender->doorbell, 0, EPOLLIN) || !thread_start(run_sender, sender))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a thread for HTTP requests"),
				errhint("Set saga_outbox.http_threads to 1."));
}

static void
add_sender(void)
{
	Sender *sender = senders[sender_count] =
		MemoryContextAllocZero(TopMemoryContext, sizeof(Sender));

	sender->engine.watch = watch;
	if (!engine_init(&sender->engine))
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));

	/* The default follows the number of running transfers, and so closes connections in a lull. */
	curl_multi_setopt(sender->engine.multi, CURLMOPT_MAXCONNECTS,
					  (long) network_max_connections() / 2 / setting_http_threads);

	/* At the limit an idle connection is closed to make room, where opening one would fail. */
	curl_multi_setopt(sender->engine.multi, CURLMOPT_MAX_TOTAL_CONNECTIONS,
					  (long) network_max_connections() / setting_http_threads);
	pthread_mutex_init(&sender->engine_mutex, NULL);
	pthread_mutex_init(&sender->lists_mutex, NULL);
	dlist_init(&sender->to_add);
	dlist_init(&sender->handed_over);
	dlist_init(&sender->handed_back);
	if (sender_count > 0)
		start_thread(sender);
	sender_count++;
}

void
engines_start(void (*conclude)(HttpTransfer *transfer))
{
	if (sender_count > 0)
		return;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		elog(ERROR, "could not initialize libcurl");
	conclude_transfer = conclude;
	add_sender();
	loop_add_source(&source);
	loop_watch(&source, dispatcher_doorbell = doorbell_make(), 0, EPOLLIN);
}

static Sender *
choose_sender(void)
{
	Sender *least = senders[0];

	for (int i = 1; senders[0]->load >= LIGHT_LOAD && i < setting_http_threads; i++)
	{
		if (i == sender_count && least->load >= LIGHT_LOAD)
			add_sender();
		if (i < sender_count && senders[i]->load < least->load)
			least = senders[i];
	}
	return least;
}

void
engines_add(HttpTransfer *transfer)
{
	Sender *sender = transfer->sender = choose_sender();

	sender->load++;
	dlist_push_tail(&sender->to_add, &transfer->node);
	transfer->is_queued = needs_flush = true;
	source.timer_at = 0;
}

void
engines_flush(void)
{
	if (needs_flush)
		on_timer();
}

void
engines_cancel(HttpTransfer *transfer)
{
	Sender *sender = transfer->sender;

	if (!sender)
		return;
	pthread_mutex_lock(&sender->engine_mutex);
	pthread_mutex_lock(&sender->lists_mutex);
	if (transfer->is_queued)
		dlist_delete(&transfer->node);
	else
		engine_remove(&sender->engine, transfer);
	pthread_mutex_unlock(&sender->lists_mutex);
	pthread_mutex_unlock(&sender->engine_mutex);
	sender->load--;
	transfer->sender = NULL;

	/* The engine's timer may have changed. */
	if (sender == senders[0])
		source.timer_at = 0;
	else
		doorbell_ring(sender->doorbell);
}
