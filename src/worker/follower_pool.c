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

static BackgroundWorkerHandle *followers[MAX_DISPATCHERS]; /* by number; NULL if it does not run */
static Instant next_start_at;
static Autoscale autoscale;
static int automatic_size = 1;

static uint32
running(void)
{
	uint32 numbers = 1U << LEADER;

	for (int number = 1; number < MAX_DISPATCHERS; number++)
		numbers |= followers[number] ? 1U << number : 0;
	return numbers;
}

static void
reap(int size, Instant now)
{
	for (int number = 1; number < MAX_DISPATCHERS; number++)
	{
		pid_t pid;

		if (!followers[number] || GetBackgroundWorkerPid(followers[number], &pid) != BGWH_STOPPED)
			continue;
		pfree(followers[number]);
		followers[number] = NULL;
		registry_note_handover();
		if (number < size)
			next_start_at = Max(next_start_at, now + START_PAUSE);
	}
}

static bool
start_follower(int number, Instant now)
{
	/* A follower waits for its bit to be set, so its forerunner's must first be seen to go. */
	if (now < next_start_at || followers_include(registry_followers(), number))
		return false;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	bool started = workers_start_follower(number, &followers[number]);

	MemoryContextSwitchTo(caller);
	if (!started)
		next_start_at = now + START_PAUSE;
	return started;
}

/* How many dispatchers should run, the leader included. */
static int
wanted_size(int size, Instant now)
{
	Load own;

	if (load_sample(&own))
		automatic_size = autoscale_decide(
			&autoscale, (AutoscaleInput){now, size, Min(load_processors(), MAX_DISPATCHERS),
										 own.busy, own.divisible + registry_followers_load()});
	return setting_dispatchers > 0 ? setting_dispatchers : automatic_size;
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
		next_start_at = now + PAUSE_AFTER_CROWDING;

	/* The numbers have no holes, so the loss of one follower dismisses those after it. */
	while (!crowded && size < wanted && (followers[size] || start_follower(size, now)))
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
		if (followers[number])
			TerminateBackgroundWorker(followers[number]);
}

bool
followers_exist(void)
{
	return running() != 1U << LEADER;
}
