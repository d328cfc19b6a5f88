/* Announcements, on their way from the sessions that commit work to their database's scheduler. */
#include "postgres.h"

#include "shared/registry_entries.h"

static bool
absorb(const Announcement *announcement)
{
	for (int i = 0; i < registry->announcement_count; i++)
	{
		PostedAnnouncement *posted = &registry->announcements[i];

		if (posted->database == MyDatabaseId &&
			queues_equal(posted->announcement.queue, announcement->queue) &&
			time_range_absorb(&posted->announcement.range, announcement->range))
			return true;
	}
	return false;
}

/* False if no leader runs.  The next one will find the work in the tables. */
bool
registry_announce(const Announcement *announcement)
{
	lock_registry(LW_EXCLUSIVE);

	Dispatcher *leader = find_leader(MyDatabaseId);

	if (leader && !absorb(announcement))
	{
		if (registry->announcement_count == MAX_ANNOUNCEMENTS)
			leader->announcements_lost = true;
		else
			registry->announcements[registry->announcement_count++] =
				(PostedAnnouncement){MyDatabaseId, *announcement};
	}
	unlock_registry();
	return leader != NULL;
}

/* Copies them out unless "taken" is NULL, and returns their number. */
int
remove_announcements(Oid database, Announcement *taken)
{
	int count = 0;

	Assert(LWLockHeldByMeInMode(shared_memory_lock(registry), LW_EXCLUSIVE));
	for (int i = registry->announcement_count - 1; i >= 0; i--)
		if (registry->announcements[i].database == database)
		{
			if (taken)
				taken[count] = registry->announcements[i].announcement;
			count++;
			registry->announcements[i] = registry->announcements[--registry->announcement_count];
		}
	return count;
}

/* An executor that has outlived its leader gets none of those that are meant for the next. */
int
registry_take_announcements(int leader_pid, Announcement *taken, bool *overflowed)
{
	int count = 0;

	*overflowed = false;
	lock_registry(LW_EXCLUSIVE);

	Dispatcher *leader = find_leader(MyDatabaseId);

	if (leader && leader->pid == leader_pid)
	{
		count = remove_announcements(MyDatabaseId, taken);
		*overflowed = leader->announcements_lost;
		leader->announcements_lost = false;
	}
	unlock_registry();
	return count;
}
