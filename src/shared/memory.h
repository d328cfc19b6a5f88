/*
 * Our fixed shared memory is a few structs, each with an LWLock.  They are small enough for the
 * spare shared memory that every server has, so the library works the same without preloading.
 *
 * Each lock has a tranche named after its struct, which pg_stat_activity shows as the wait event.
 * Whoever holds one of these locks takes no other and raises no error.  Threads and signal
 * handlers must not take them.  The scheduler takes the registry's while it holds its own.
 */
#ifndef SHARED_MEMORY_H
#define SHARED_MEMORY_H

#include "storage/lwlock.h"

/* Finds the struct of this name, or makes a zeroed one.  The name must be a constant. */
extern void *shared_memory_attach(const char *name, Size size);

/* The lock lies just before its struct. */
static inline LWLock *
shared_memory_lock(void *memory)
{
	return &((LWLockPadded *) memory - 1)->lock;
}

/*
 * For locks in dynamic shared memory.  A server has only so many tranches, so all segments of a
 * kind share one.  Each process that uses such a lock calls this, to learn the tranche's name.
 */
static inline int
shared_memory_tranche(const char *name)
{
	return shared_memory_lock(shared_memory_attach(name, 0))->tranche;
}

#endif
