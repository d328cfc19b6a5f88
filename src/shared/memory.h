#ifndef SHARED_MEMORY_H
#define SHARED_MEMORY_H

/* Finds a shared struct, or makes a zeroed one.  Its first member must be its spinlock. */
extern void *shared_memory_attach(const char *name, Size size);

#endif
