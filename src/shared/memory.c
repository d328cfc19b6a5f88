#include "postgres.h"

#include "storage/shmem.h"

#include "shared/memory.h"
#include "storage/catalog.h"

void *
shared_memory_attach(const char *name, Size size)
{
	char versioned[SHMEM_INDEX_KEYSIZE];
	bool found;

	/* Unless it is preloaded, two releases of the library can run side by side until a restart. */
	snprintf(versioned, sizeof(versioned), "%s %s", name, EXTENSION_VERSION);
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);

	LWLockPadded *header = ShmemInitStruct(versioned, sizeof(LWLockPadded) + size, &found);

	if (!found)
	{
		LWLockInitialize(&header->lock, LWLockNewTrancheId());
		memset(header + 1, 0, size);
	}
	LWLockRelease(AddinShmemInitLock);
	LWLockRegisterTranche(header->lock.tranche, name);
	return header + 1;
}
