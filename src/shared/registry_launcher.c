/* The launcher's side of the registry, and the competition for worker slots. */
#include "postgres.h"

#include "shared/registry_entries.h"

bool
registry_is_crowded(void)
{
	return ((volatile Registry *) registry)->crowded || registry_room_is_reserved();
}

/* The request lapses unless it is repeated. */
void
registry_ask_for_room(void)
{
	((volatile Registry *) registry)->room_wanted_until = clock_now() + MILLISECONDS(600);
}

/* Then no more dispatchers may start, or they would take every slot that is freed. */
bool
registry_room_is_reserved(void)
{
	Instant until = ((volatile Registry *) registry)->room_wanted_until;

	return until != 0 && until > clock_now();
}

bool
registry_claim_launcher(void)
{
	SpinLockAcquire(&registry->mutex);

	bool first = registry->launcher == NULL;

	if (first)
		registry->launcher = MyLatch;
	SpinLockRelease(&registry->mutex);
	return first;
}

/* The postmaster starts the next launcher, so sessions leave it time to. */
void
registry_release_launcher(void)
{
	Instant restarted_by = clock_now() + SECONDS(2);

	SpinLockAcquire(&registry->mutex);
	registry->launcher = NULL;
	registry->launcher_asked_at = restarted_by;
	SpinLockRelease(&registry->mutex);
}

int
registry_take_notes(Note *notes, bool *overflowed)
{
	SpinLockAcquire(&registry->mutex);

	int count = registry->note_count;

	memcpy(notes, registry->notes, count * sizeof(Note));
	*overflowed = registry->overflowed;
	registry->note_count = 0;
	registry->overflowed = false;
	SpinLockRelease(&registry->mutex);
	return count;
}

bool
registry_has_dispatcher(Oid database)
{
	SpinLockAcquire(&registry->mutex);

	bool found = find_leader(database) != NULL;

	SpinLockRelease(&registry->mutex);
	return found;
}

/* Whether followers are still stopping, after their leader has. */
bool
registry_has_orphans(Oid database)
{
	SpinLockAcquire(&registry->mutex);

	bool found = find_dispatcher(database) != find_leader(database);

	SpinLockRelease(&registry->mutex);
	return found;
}

/* Dispatchers make room when it is crowded, so they are told. */
void
registry_set_crowded(bool crowded)
{
	SpinLockAcquire(&registry->mutex);

	bool tell = crowded && !registry->crowded;

	registry->crowded = crowded;
	SpinLockRelease(&registry->mutex);

	/* A stale latch belongs to some other process, which wakes for nothing. */
	for (int i = 0; tell && i < max_worker_processes; i++)
		if (registry->dispatchers[i].latch)
			SetLatch(registry->dispatchers[i].latch);
}
