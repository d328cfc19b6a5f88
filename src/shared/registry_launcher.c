/* The launcher's side of the registry. */
#include "postgres.h"

#include "shared/registry_entries.h"

bool
registry_claim_launcher(void)
{
	lock_registry(LW_EXCLUSIVE);

	bool first = registry->launcher == NULL;

	if (first)
		registry->launcher = MyLatch;
	unlock_registry();
	return first;
}

/* The postmaster starts the next launcher, so sessions leave it time to. */
void
registry_release_launcher(void)
{
	Instant restarted_by = clock_now() + SECONDS(2);

	lock_registry(LW_EXCLUSIVE);
	registry->launcher = NULL;
	registry->launcher_asked_at = restarted_by;
	unlock_registry();
}

int
registry_take_notes(Note *notes, bool *overflowed)
{
	lock_registry(LW_EXCLUSIVE);

	int count = registry->note_count;

	memcpy(notes, registry->notes, count * sizeof(Note));
	*overflowed = registry->overflowed;
	registry->note_count = 0;
	registry->overflowed = false;
	unlock_registry();
	return count;
}

bool
registry_has_dispatcher(Oid database)
{
	lock_registry(LW_SHARED);

	bool found = find_leader(database) != NULL;

	unlock_registry();
	return found;
}

/* Whether followers are still stopping, after their leader has. */
bool
registry_has_orphans(Oid database)
{
	lock_registry(LW_SHARED);

	bool found = find_dispatcher(database) != find_leader(database);

	unlock_registry();
	return found;
}
