/* The launcher's side of the registry. */
#include "postgres.h"

#include "shared/registry_entries.h"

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
