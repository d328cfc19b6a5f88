/* The transactions in which an executor does its work. */
#ifndef WORKER_WORK_H
#define WORKER_WORK_H

#include "util/clock.h"

/* Exits if the extension has gone. */
extern void work_begin(void);
extern void work_commit(void);

/* Runs a function that makes transactions.  On an error, aborts and returns that; else NULL. */
extern ErrorData *work_try(void (*function)(void *arg), void *arg);

#endif
