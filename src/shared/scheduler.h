/*
 * Decides which queue an executor serves next.  A leader and its executors share one scheduler.
 *
 * For each queue it keeps the ranges of time that may have entries.  A transaction that adds an
 * entry announces its time after the commit, and whoever has read a range removes it.  So the dead
 * index entries that an old snapshot preserves are read once, and not at every look.  The invariant
 * is that each committed entry is in its queue's ranges, is claimed by a reader, or is about to be
 * announced.
 *
 * The coordinator's own work is always admitted.  Users' functions have a limited number of places,
 * which is one less than there are executors.  One queue cannot take all of those places, and nor
 * can all slow queues together.
 */
#ifndef SHARED_SCHEDULER_H
#define SHARED_SCHEDULER_H

#include "nodes/pg_list.h"
#include "storage/dsm.h"

#include "shared/work_queue.h"

/* One read of a part of a queue.  The scheduler fills in the first two, and the reader the rest. */
typedef struct Look
{
	WorkQueue queue;
	TimeRange range;
	int64 next;             /* all before this has been dealt with; NEVER for the whole range */
	int64 claimed;          /* the entry that the reader goes on to work on, or NEVER */
	TimeRanges locked;      /* entries that were passed over, and are looked at again soon */
	TimeRanges uncommitted; /* and once a second, because COMMIT PREPARED announces nothing */
} Look;

/* How long a queue's latest function took. */
typedef enum Pace
{
	PACE_UNKNOWN,
	PACE_QUICK,
	PACE_SLOW,
} Pace;

#define SLOW_FUNCTION SECONDS(1)

static inline Pace
pace_of(Duration took)
{
	return took > SLOW_FUNCTION ? PACE_SLOW : PACE_QUICK;
}

/* How much other work needs an executor whose function is waiting for a lock. */
typedef enum Pressure
{
	PRESSURE_NONE,
	PRESSURE_SOME,  /* some work is queued for it */
	PRESSURE_URGENT /* and is getting nowhere meanwhile */
} Pressure;

/* What one role's queues need. */
typedef struct Demand
{
	Oid role;
	Instant due_at;
	bool admitted;     /* an idle executor could take some of it now */
	bool admissible;   /* it could if the database had all the executors that it may have */
	Instant served_at; /* the earliest of the queues that lack only a free place, or NEVER */
} Demand;

/* For the leader.  The scheduler is made on first use. */
extern dsm_handle scheduler_handle(void);
extern void scheduler_add(WorkQueue id, TimeRange range);
extern bool scheduler_knows_of(WorkQueue id, int64 time);
extern bool scheduler_take_loss(void);
extern Instant scheduler_loss_at(void);
extern TimestampTz scheduler_earliest_entry(void);
extern List *scheduler_demands(int executors);
extern List *scheduler_due_queues(Oid role);
extern bool scheduler_look_at(WorkQueue id, Look *look);
extern void scheduler_review(Oid next_in_line, bool leaving);
extern void scheduler_forget_reader(int slot);

/* For executors.  A look that takes a place or claims an entry must be released. */
extern bool scheduler_attach(dsm_handle handle, int slot);
extern bool scheduler_pick(Oid role, bool functions, Look *look);
extern void scheduler_release(Pace pace, bool still_queued);
extern Instant scheduler_next_at(Oid role);
extern bool scheduler_allow_long_wait(void);
extern Pressure scheduler_pressure(void); /* safe in a signal handler */

/* For both: reports what a look has found. */
extern void scheduler_advance(const Look *look);

#endif
