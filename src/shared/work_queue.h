/* The queues that executors take work from.  Each belongs to one role, and is in order of time. */
#ifndef SHARED_WORK_QUEUE_H
#define SHARED_WORK_QUEUE_H

#include "util/time_ranges.h"

typedef enum QueueKind
{
	/* The coordinator's own work, which runs no user's code. */
	QUEUE_MAIL,   /* saga_mail by sent_at; all of it is due, whatever the clock says */
	QUEUE_TIMERS, /* saga_runs by wake_at */

	/* Users' functions. */
	QUEUE_STEPS, /* saga_runs by function_at; one for each definition, and one for all plans */
	QUEUE_JOBS,  /* one for each SQL sink, in shared/jobs.h; its times are Instants */
} QueueKind;

typedef struct WorkQueue
{
	Oid role;
	QueueKind kind;
	int32 id; /* of the definition or the sink, or else 0 */
} WorkQueue;

/* Says that a queue has gained entries at some of these times. */
typedef struct Announcement
{
	WorkQueue queue;
	TimeRange range;
} Announcement;

static inline bool
queues_equal(WorkQueue a, WorkQueue b)
{
	return a.role == b.role && a.kind == b.kind && a.id == b.id;
}

static inline bool
queue_runs_functions(WorkQueue queue)
{
	return queue.kind >= QUEUE_STEPS;
}

#endif
