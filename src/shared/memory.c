#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "shared/memory.h"

void *
shared_memory_attach(const char *name, Size size)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);

	void *memory = ShmemInitStruct(name, size, &found);

	if (!found)
	{
		memset(memory, 0, size);
		SpinLockInit((slock_t *) memory);
	}
	LWLockRelease(AddinShmemInitLock);
	return memory;
}
