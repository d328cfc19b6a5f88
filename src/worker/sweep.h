/*
 * The leader's sweep tells the scheduler of queue entries that nobody has announced: those from
 * before its start, and those that a statement has given to another owner.  Each step reads a
 * limited number of index entries, however many dead ones there are.
 */
#ifndef WORKER_SWEEP_H
#define WORKER_SWEEP_H

/* Starts again from the beginning, and assumes that the scheduler knows nothing. */
extern void sweep_restart(void);

/* Whether such a sweep is unfinished, so that steps should follow each other at once. */
extern bool sweep_is_urgent(void);

/* In a round. */
extern void sweep_step_if_due(void);

#endif
