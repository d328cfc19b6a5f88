#include "postgres.h"

#include "utils/memutils.h"

#include "shared/registry.h"
#include "shared/workers.h"
#include "util/settings.h"
#include "worker/autoscale.h"
#include "worker/follower_pool.h"
#include "worker/load.h"

/* After a follower has ended unasked, or found no worker slot. */
#define START_PAUSE SECONDS(2)

/* Followers give their slots up to other databases and to executors, and do not hurry back. */
#define PAUSE_AFTER_CROWDING SECONDS(30)

typedef struct FollowerPool
{
	BackgroundWorkerHandle *handles[MAX_DISPATCHERS]; /* by number; NULL if it does not run */
	Instant next_start_at;
	Autoscale autoscale;
	int automatic_size; /* its latest decision */
} FollowerPool;

static FollowerPool pool = {.automatic_size = 1};

static uint32
running(void)
{
	uint32 numbers = 1U << LEADER;

	for (int number = 1; number < MAX_DISPATCHERS; number++)
		numbers |= pool.handles[number] ? 1U << number : 0;
	return numbers;
}

static void
reap(int size, Instant now)
{
	for (int number = 1; number < MAX_DISPATCHERS; number++)
	{
		pid_t pid;

		if (!pool.handles[number] ||
			GetBackgroundWorkerPid(pool.handles[number], &pid) != BGWH_STOPPED)
			continue;
		pfree(pool.handles[number]);
		pool.handles[number] = NULL;
		registry_note_handover();
		if (number < size)
			pool.next_start_at = Max(pool.next_start_at, now + START_PAUSE);
	}
}

static bool
start_follower(int number, Instant now)
{
	/* A follower waits for its bit to be set, so the bit of the last one must first be cleared. */
	if (now < pool.next_start_at || followers_include(registry_followers(), number))
		return false;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	bool started = workers_start_follower(number, &pool.handles[number]);

	MemoryContextSwitchTo(caller);
	if (!started)
		pool.next_start_at = now + START_PAUSE;
	return started;
}

/* How many dispatchers should run, the leader included. */
static int
wanted_size(int size, Instant now)
{
	Load own;

	if (load_sample(&own))
	{
		int divisible = own.divisible + registry_followers_load(&own.has_slow_request);

		pool.automatic_size = autoscale_decide(
			&pool.autoscale, (AutoscaleInput){now, size, Min(load_processors(), MAX_DISPATCHERS),
											  own.busy, divisible, own.has_slow_request});
	}
	return setting_dispatchers > 0 ? setting_dispatchers : pool.automatic_size;
}

bool
followers_tend(void)
{
	Instant now = clock_now();
	bool crowded = registry_is_crowded();
	Followers before = registry_followers();
	int wanted = wanted_size(before.size, now);
	int size = 1;

	reap(before.size, now);
	if (crowded && followers_exist())
		pool.next_start_at = now + PAUSE_AFTER_CROWDING;

	/* The numbers have no holes, so the loss of one follower dismisses those after it. */
	while (!crowded && size < wanted && (pool.handles[size] || start_follower(size, now)))
		size++;
	if (size == before.size && running() == before.running)
		return false;
	registry_set_followers(size, running());
	return true;
}

void
followers_terminate(void)
{
	for (int number = 1; number < MAX_DISPATCHERS; number++)
		if (pool.handles[number])
			TerminateBackgroundWorker(pool.handles[number]);
}

bool
followers_exist(void)
{
	return running() != 1U << LEADER;
}
