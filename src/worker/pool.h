/*
 * The leader's executors.  A role gets one when it has work, and more while work waits for those
 * that it has.  A database has at most one more than may run users' functions at once.
 */
#ifndef WORKER_POOL_H
#define WORKER_POOL_H

#include "util/clock.h"

/* In a round: finds out which roles have work, and reports attempts that killed their executor. */
extern void pool_recover(void);
extern void pool_survey(void);
extern bool pool_wants_survey(void);

/* Starts and reaps executors; returns when to call again. */
extern Instant pool_tend(bool may_work);

extern int pool_size(void);
extern Instant pool_next_work_at(void);
extern void pool_interrupt(void);
extern void pool_terminate(void);

#endif
