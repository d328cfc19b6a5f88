/*
 * Notices that the wall clock has stepped back, and sets stored times back with it, so that sagas
 * and retries do not wait for the clock to catch up.  While a dispatcher runs, the steady clock
 * shows the step exactly.  One that came before its start shows in times that lie in the future.
 */
#ifndef WORKER_CLOCK_WATCH_H
#define WORKER_CLOCK_WATCH_H

/* In a round, before any retries are loaded. */
extern void clock_watch_check(void);

#endif
