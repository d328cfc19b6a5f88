/* What a leader and its followers tell each other. */
#include "postgres.h"

#include "shared/registry_entries.h"
#include "util/settings.h"

/* A follower that has outlived its leader gets the last that it saw. */
Followers
registry_followers(void)
{
	static Followers followers;

	lock_registry(LW_SHARED);

	const Dispatcher *leader = find_leader(MyDatabaseId);

	if (leader)
		followers = leader->followers;
	unlock_registry();
	return followers;
}

/* Someone else will take up messages that may have been sent, with no record of that. */
void
registry_note_handover(void)
{
	lock_registry(LW_EXCLUSIVE);

	Dispatcher *leader = find_leader(MyDatabaseId);

	if (leader)
		leader->followers.inherited_through = leader->log.highest_position;
	unlock_registry();
}

void
registry_wake_followers(void)
{
	Latch *latches[MAX_DISPATCHERS];
	int count = 0;

	if (own_entry->followers.running == 1)
		return;
	lock_registry(LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
		if (is_follower(&registry->dispatchers[i]) && !registry->dispatchers[i].news)
		{
			registry->dispatchers[i].news = NEWS_COMMIT;
			latches[count++] = registry->dispatchers[i].latch;
		}
	unlock_registry();
	while (count > 0)
		SetLatch(latches[--count]);
}

void
registry_set_followers(int size, uint32 running)
{
	/* Every dispatcher that is to have sinks runs. */
	Assert(registry_is_leader() && (~running & ((1U << size) - 1)) == 0);
	lock_registry(LW_EXCLUSIVE);
	own_entry->followers.size = size;
	own_entry->followers.running = running;
	unlock_registry();
	registry_wake_followers();
}

void
registry_ask_followers_to_save(uint64 ticket)
{
	lock_registry(LW_EXCLUSIVE);
	own_entry->followers.ticket = ticket;
	unlock_registry();
	registry_wake_followers();
}

void
registry_halt_followers(Instant halt)
{
	lock_registry(LW_EXCLUSIVE);
	own_entry->followers.halt = halt;
	unlock_registry();
	registry_wake_followers();
}

void
registry_note_halted(Instant halt)
{
	lock_registry(LW_EXCLUSIVE);

	const Dispatcher *leader = find_leader(MyDatabaseId);
	bool is_news = own_entry->halted != halt;

	own_entry->halted = halt;
	unlock_and_wake(leader && is_news ? leader->latch : NULL);
}

bool
registry_followers_have_halted(void)
{
	bool all = true;

	lock_registry(LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
		if (is_follower(&registry->dispatchers[i]))
			all &= registry->dispatchers[i].halted == own_entry->followers.halt;
	unlock_registry();
	return all;
}

void
registry_publish_load(int divisible, bool has_slow_request)
{
	lock_registry(LW_EXCLUSIVE);
	own_entry->load = divisible;
	own_entry->has_slow_request = has_slow_request;
	unlock_registry();
}

/* Sets the flag if any follower has such a request, and otherwise leaves it. */
int
registry_followers_load(bool *has_slow_request)
{
	int sum = 0;

	lock_registry(LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
		if (is_follower(&registry->dispatchers[i]))
		{
			sum += registry->dispatchers[i].load;
			*has_slow_request |= registry->dispatchers[i].has_slow_request;
		}
	unlock_registry();
	return sum;
}
