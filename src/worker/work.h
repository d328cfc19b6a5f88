/* The transactions in which an executor does its work. */
#ifndef WORKER_WORK_H
#define WORKER_WORK_H

#include "util/clock.h"

typedef enum WorkKind
{
	WORK_BOOKKEEPING,
	WORK_USER_CODE, /* at the isolation level that the role has by default */
} WorkKind;

/* Until then, every commit is flushed at once. */
extern Instant work_careful_until;

/* Exits if the extension has gone. */
extern void work_begin(WorkKind kind);
extern void work_report(const char *activity); /* in pg_stat_activity */

/* Commits are asynchronous, and share a flush within 10 ms. */
extern void work_commit(void);

/* Returns when to call again. */
extern Instant work_flush_if_due(void);

/* Runs a function that makes transactions.  On an error, aborts and returns that; else NULL. */
extern ErrorData *work_try(void (*function)(void *arg), void *arg);

#endif
