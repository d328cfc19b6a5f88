/*
 * A WaitEventSet cannot drop a socket, so the drivers' sockets live in an epoll set of our own,
 * which is itself one event of the WaitEventSet.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "util/compat.h"
#include "util/event_loop.h"

#define MAX_SOURCES 16
#define EVENTS_PER_WAIT 256

static EventSource *sources[MAX_SOURCES];
static int source_count;
static int epoll_fd = -1;
static WaitEventSet *wait_set;
static Duration time_asleep;

static void
open_loop(void)
{
	if (wait_set)
		return;
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		elog(ERROR, "epoll_create1 failed: %m");
	wait_set = compat_create_wait_set(3);
	AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, epoll_fd, NULL, NULL);
}

void
loop_add_source(EventSource *source)
{
	if (source_count == MAX_SOURCES)
		elog(ERROR, "too many event sources");
	open_loop();
	source->id = source_count;
	source->timer_at = NEVER;
	sources[source_count++] = source;
}

/* No events means not watched.  It never raises, so a library's callback may call it. */
bool
loop_watch(const EventSource *source, int fd, uint32 old_events, uint32 new_events)
{
	struct epoll_event event = {new_events, {.u64 = (uint64) source->id << 32 | (uint32) fd}};
	int operation = !old_events ? EPOLL_CTL_ADD : new_events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;

	return old_events == new_events || epoll_ctl(epoll_fd, operation, fd, &event) == 0;
}

static bool
serve_sockets(void)
{
	struct epoll_event events[EVENTS_PER_WAIT];
	int count = source_count > 0 ? epoll_wait(epoll_fd, events, EVENTS_PER_WAIT, 0) : 0;

	for (int i = 0; i < count; i++)
		sources[events[i].data.u64 >> 32]->on_socket((int) events[i].data.u64, events[i].events);
	return count > 0;
}

static void
serve_timers(void)
{
	Instant now = clock_now();

	for (int i = 0; i < source_count; i++)
	{
		if (sources[i]->on_wake)
			sources[i]->on_wake();
		if (sources[i]->timer_at <= now)
		{
			sources[i]->timer_at = NEVER;
			sources[i]->on_timer();
		}
	}
}

/* Returns once something has been served, the latch was set, or the time has come. */
void
loop_wait(Instant until)
{
	open_loop();
	for (int i = 0; i < source_count; i++)
		until = Min(until, sources[i]->timer_at);

	if (!serve_sockets() && until > clock_now())
	{
		WaitEvent event;
		Instant started = clock_now();
		int count = WaitEventSetWait(wait_set, clock_ms_until(until), &event, 1, PG_WAIT_EXTENSION);

		time_asleep += clock_now() - started;
		if (count == 1 && (event.events & WL_SOCKET_READABLE))
			serve_sockets();
	}
	else if (!PostmasterIsAlive())
		proc_exit(1);
	ResetLatch(MyLatch);
	serve_timers();
}

Duration
loop_take_time_asleep(void)
{
	Duration taken = time_asleep;

	time_asleep = 0;
	return taken;
}
