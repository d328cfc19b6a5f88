/*
 * When a saga is due, and in which queue.  It can be in two at once: among the timers, for the
 * coordinator's own work, and in its definition's queue, for a step that runs a user's function.
 * So a deadline passes on time even while the saga's step waits for an executor.
 */
#ifndef SAGA_DUE_H
#define SAGA_DUE_H

#include "saga/machine.h"

/* The times are as stored, and NEVER for none. */
typedef struct Due
{
	TimestampTz wake_at;
	TimestampTz function_at;
	TimestampTz
		blocked_since; /* the first call of an attempt that has given way: see lock_wait.h */

	/* The rest is not stored. */
	Command blocked;       /* that attempt */
	TimestampTz resume_at; /* its next call */
	bool claimed;          /* we hold its place in the queue of steps, and need not announce that */
	Duration shifted;      /* by how much its times have been set back since it was read */
} Due;

#define NOT_DUE ((Due){NEVER, NEVER, NEVER})

struct Run;

/* For a run that has just been read, and was last saved at that time. */
extern void due_restore(struct Run *run, TimestampTz saved_at);

/* Brings the times up to date with the saga's state; true if that has changed any. */
extern bool due_update(struct Run *run, TimestampTz now);

/* For a run that has been written.  "before" is from before due_update(). */
extern void due_announce(const struct Run *run, const Due *before);

/* Keeps an attempt that has given way out of the queue until "resume_at". */
extern void due_defer(struct Run *run, Command command, TimestampTz since, TimestampTz resume_at);

/* The time since the attempt's first call, or 0 if it has had none. */
extern Duration due_waited(const struct Run *run, Command command, TimestampTz now);

/* Says how far the clock has stepped back, which a saga's row alone can tell only in part. */
extern void due_follow_clock(struct Run *run, Duration step);

#endif
