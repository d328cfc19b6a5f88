/* The scheduler as it lies in shared memory, for the files that implement scheduler.h. */
#ifndef SHARED_SCHEDULER_ENTRIES_H
#define SHARED_SCHEDULER_ENTRIES_H

#include "storage/lwlock.h"

#include "shared/scheduler.h"

/* With more, those that are due last are forgotten until their time. */
#define MAX_QUEUES 256

/* Entries that a look has passed over. */
typedef struct Postponed
{
	TimeRanges ranges;
	Instant until;
} Postponed;

typedef struct Queue
{
	WorkQueue id;
	int running; /* readers that hold a place for it */
	Pace pace;
	Instant served_at;
	int reviews_unserved; /* that have found it due since then */
	TimeRanges ranges;
	Postponed locked;
	Postponed uncommitted;
} Queue;

/* An executor, or the leader. */
typedef struct Reader
{
	WorkQueue queue; /* of its latest look */
	bool has_place;
	bool may_wait_long;
	Instant began_at;
	int64 added_from; /* the earliest time that its queue has gained since then */
	int64 claimed;
	volatile Pressure pressure;
} Reader;

typedef struct Scheduler
{
	LWLock lock;
	int leader_pid;
	int executors;
	Oid next_in_line; /* the role for which the last free place is kept */
	Instant lost_at;  /* when work that the scheduler does not know of may be due */
	int queue_count;
	Queue queues[MAX_QUEUES];
	Reader readers[FLEXIBLE_ARRAY_MEMBER]; /* by executor slot, and then the leader */
} Scheduler;

/* Both clocks, read once. */
typedef struct Now
{
	Instant steady;
	TimestampTz wall;
} Now;

extern Scheduler *scheduler;

static inline Queue *
scheduler_end(void)
{
	return scheduler->queues + scheduler->queue_count;
}

/* Takes the lock, and brings the queues up to date.  It comes before the registry's lock. */
extern Now scheduler_lock(void);
extern void scheduler_unlock(void);

/* These need the lock. */
extern Queue *scheduler_find(WorkQueue id);
extern Instant queue_due_at(const Queue *queue, Now now);
extern Instant queue_wanted_at(const Queue *queue, Now now);
extern bool queue_is_within_share(const Queue *queue, int executors);
extern bool queue_is_admitted(const Queue *queue, int executors);

#endif
