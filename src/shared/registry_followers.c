/* What a leader and its followers tell each other. */
#include "postgres.h"

#include "shared/registry_entries.h"
#include "util/settings.h"

/* A follower that has outlived its leader gets the last that it saw. */
Followers
registry_followers(void)
{
	static Followers followers;

	SpinLockAcquire(&registry->mutex);

	const Dispatcher *leader = find_leader(MyDatabaseId);

	if (leader)
		followers = leader->followers;
	SpinLockRelease(&registry->mutex);
	return followers;
}

/* Someone else will take up messages that may have been sent, with no record of that. */
void
registry_note_handover(void)
{
	SpinLockAcquire(&registry->mutex);

	Dispatcher *leader = find_leader(MyDatabaseId);

	if (leader)
		leader->followers.inherited_through = leader->log.highest_position;
	SpinLockRelease(&registry->mutex);
}

void
registry_wake_followers(void)
{
	Latch *latches[MAX_DISPATCHERS];
	int count = 0;

	if (own_entry->followers.running == 1)
		return;
	SpinLockAcquire(&registry->mutex);
	for (int i = 0; i < max_worker_processes; i++)
		if (is_follower(&registry->dispatchers[i]) && !registry->dispatchers[i].news)
		{
			registry->dispatchers[i].news = NEWS_COMMIT;
			latches[count++] = registry->dispatchers[i].latch;
		}
	SpinLockRelease(&registry->mutex);
	while (count > 0)
		SetLatch(latches[--count]);
}

void
registry_set_followers(int size, uint32 running)
{
	SpinLockAcquire(&registry->mutex);
	own_entry->followers.size = size;
	own_entry->followers.running = running;
	SpinLockRelease(&registry->mutex);
	registry_wake_followers();
}

void
registry_ask_followers_to_save(uint64 ticket)
{
	SpinLockAcquire(&registry->mutex);
	own_entry->followers.ticket = ticket;
	SpinLockRelease(&registry->mutex);
	registry_wake_followers();
}

void
registry_halt_followers(Instant halt)
{
	SpinLockAcquire(&registry->mutex);
	own_entry->followers.halt = halt;
	SpinLockRelease(&registry->mutex);
	registry_wake_followers();
}

void
registry_note_halted(Instant halt)
{
	SpinLockAcquire(&registry->mutex);

	const Dispatcher *leader = find_leader(MyDatabaseId);
	bool is_news = own_entry->halted != halt;

	own_entry->halted = halt;
	unlock_and_wake(leader && is_news ? leader->latch : NULL);
}

bool
registry_followers_have_halted(void)
{
	bool all = true;

	SpinLockAcquire(&registry->mutex);
	for (int i = 0; i < max_worker_processes; i++)
		if (is_follower(&registry->dispatchers[i]))
			all &= registry->dispatchers[i].halted == own_entry->followers.halt;
	SpinLockRelease(&registry->mutex);
	return all;
}

void
registry_publish_load(int divisible)
{
	SpinLockAcquire(&registry->mutex);
	own_entry->load = divisible;
	SpinLockRelease(&registry->mutex);
}

int
registry_followers_load(void)
{
	int sum = 0;

	SpinLockAcquire(&registry->mutex);
	for (int i = 0; i < max_worker_processes; i++)
		if (is_follower(&registry->dispatchers[i]))
			sum += registry->dispatchers[i].load;
	SpinLockRelease(&registry->mutex);
	return sum;
}
