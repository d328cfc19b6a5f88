/*
 * The competition for background worker slots.  Needs are met in this order:
 *
 *   1. the first executor of a database whose leader runs;
 *   2. the leader of a database that has none, the longest waiting first;
 *   3. further executors, for the database that has fewest;
 *   4. followers.
 *
 * No worker is started while a need above its own waits, and a worker leaves for a need above its
 * own.  For the first two needs databases also take turns, since those are equally pressing.  A
 * database never makes way for itself, as the slot would go to the same database or to a stranger.
 */
#include "postgres.h"

#include "shared/registry_entries.h"

static bool
is_leader(const Dispatcher *dispatcher)
{
	return OidIsValid(dispatcher->database) && dispatcher->number == LEADER;
}

static void
wake_leaders(void)
{
	/* A stale latch belongs to some other process, which wakes for nothing. */
	for (int i = 0; i < max_worker_processes; i++)
		if (is_leader(&registry->dispatchers[i]))
			SetLatch(registry->dispatchers[i].latch);
}

/* What a leader has, and whether it has found no slot for another. */
void
registry_publish_executors(int count, bool wants_another)
{
	bool starved_before = own_entry->wants_executor && own_entry->executors == 0;
	bool starved = wants_another && count == 0;
	bool slot_freed = count < own_entry->executors;

	if (own_entry->executors == count && own_entry->wants_executor == wants_another)
		return;
	lock_registry(LW_EXCLUSIVE);
	own_entry->executors = count;
	own_entry->wants_executor = wants_another;
	if (starved && !starved_before)
		own_entry->starved_ticket = ++registry->last_starved_ticket;
	unlock_and_wake(slot_freed || starved != starved_before ? registry->launcher : NULL);
	if (starved && !starved_before)
		wake_leaders();
}

SlotDemand
registry_slot_demand(void)
{
	SlotDemand demand = {.fewest_executors = PG_INT32_MAX};
	const Dispatcher *last_starved = NULL;

	lock_registry(LW_SHARED);
	demand.any = demand.database_waits = registry->crowded;
	for (int i = 0; i < max_worker_processes; i++)
	{
		const Dispatcher *leader = &registry->dispatchers[i];

		if (!is_leader(leader) || !leader->wants_executor)
			continue;
		demand.any = true;
		if (leader->executors == 0 &&
			(!last_starved || leader->starved_ticket > last_starved->starved_ticket))
			last_starved = leader;
		if (leader->database != MyDatabaseId)
			demand.fewest_executors = Min(demand.fewest_executors, leader->executors);
	}
	unlock_registry();
	demand.database_waits |= demand.fewest_executors == 0;
	demand.must_break_tie = demand.fewest_executors == 0 && last_starved == own_entry;
	return demand;
}

/* The launcher says whether a database waits for a leader, each time that it has looked. */
void
registry_set_crowded(bool crowded)
{
	lock_registry(LW_EXCLUSIVE);
	registry->crowded = crowded;
	unlock_registry();
	if (crowded)
		wake_leaders();
}
