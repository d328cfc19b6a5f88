/* The registry as it lies in shared memory, for the files that implement registry.h. */
#ifndef SHARED_REGISTRY_ENTRIES_H
#define SHARED_REGISTRY_ENTRIES_H

#include "miscadmin.h"
#include "storage/latch.h"

#include "shared/memory.h"
#include "shared/registry.h"

typedef struct Dispatcher
{
	Oid database; /* InvalidOid in a free entry */
	int number;
	int pid;
	Latch *latch;
	uint32 news;
	uint64 answered;
	Instant halted; /* the followers' halt, once a follower has nothing in flight */
	int load;       /* a follower's divisible load: see worker/load.h */
	bool has_slow_request;

	/* A leader's. */
	TimestampTz earliest_scheduled;
	FullTransactionId synchronous_from;
	int pull_sinks; /* each has a segment of dynamic shared memory */
	LogFacts log;
	Followers followers;
	bool announcements_lost;
	int executors;
	bool wants_executor;   /* and has found no worker slot for it */
	uint64 starved_ticket; /* orders the leaders that want their first */
} Dispatcher;

typedef struct PostedAnnouncement
{
	Oid database;
	Announcement announcement;
} PostedAnnouncement;

typedef struct Registry
{
	Latch *launcher;
	Instant launcher_asked_at; /* when a session last tried to start one */
	bool crowded;              /* a database is waiting for a worker slot */
	bool overflowed;           /* a note was lost */
	uint64 last_ticket;
	uint64 last_starved_ticket;
	int announcement_count;
	PostedAnnouncement announcements[MAX_ANNOUNCEMENTS];
	int note_count;
	Note notes[MAX_NOTES];
	Dispatcher dispatchers[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes of them */
} Registry;

extern Registry *registry;
extern Dispatcher *own_entry; /* in a dispatcher */

extern int remove_announcements(Oid database, Announcement *taken);

static inline void
lock_registry(LWLockMode mode)
{
	LWLockAcquire(shared_memory_lock(registry), mode);
}

static inline void
unlock_registry(void)
{
	LWLockRelease(shared_memory_lock(registry));
}

/* Returns the database's leader, or else any follower that is left. */
static inline Dispatcher *
find_dispatcher(Oid database)
{
	Dispatcher *found = NULL;

	Assert(LWLockHeldByMe(shared_memory_lock(registry)));
	for (int i = 0; i < max_worker_processes && !(found && found->number == LEADER); i++)
		if (registry->dispatchers[i].database == database)
			found = &registry->dispatchers[i];
	return found;
}

static inline Dispatcher *
find_leader(Oid database)
{
	Dispatcher *found = find_dispatcher(database);

	return found && found->number == LEADER ? found : NULL;
}

static inline bool
is_follower(const Dispatcher *dispatcher)
{
	return dispatcher->database == MyDatabaseId && dispatcher->number != LEADER;
}

static inline void
unlock_and_wake(Latch *latch)
{
	unlock_registry();
	if (latch)
		SetLatch(latch);
}

#endif
