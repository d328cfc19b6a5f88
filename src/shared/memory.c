#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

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

	void *memory = ShmemInitStruct(versioned, size, &found);

	if (!found)
	{
		memset(memory, 0, size);
		SpinLockInit((slock_t *) memory);
	}
	LWLockRelease(AddinShmemInitLock);
	return memory;
}
