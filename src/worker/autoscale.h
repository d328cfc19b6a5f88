/*
 * Decides how many dispatchers a database needs when saga_outbox.dispatchers is 0.  It touches no
 * server state.
 *
 * A follower is added quickly, because a burst may last only seconds.  It is removed slowly, and
 * at half the load that would add it, because every change hands sinks over.  A handover waits for
 * the sink's requests, so nothing changes while one is slow: it would hold up all the other keys.
 */
#ifndef WORKER_AUTOSCALE_H
#define WORKER_AUTOSCALE_H

#include "util/clock.h"

/* The loads are percentages of one processor, over the latest sample: see load.h. */
typedef struct AutoscaleInput
{
	Instant now;
	int dispatchers;
	int most_dispatchers;
	int leader_busy;
	int divisible;         /* of all dispatchers together */
	bool has_slow_request; /* any of them */
} AutoscaleInput;

/* It starts as zeros. */
typedef struct Autoscale
{
	int overloaded_samples; /* in a row */
	Instant needed_at;      /* when all the dispatchers were last needed */
	int most_needed;        /* since then */
} Autoscale;

/* Takes one sample, and returns the number of dispatchers that should run. */
extern int autoscale_decide(Autoscale *state, AutoscaleInput input);

#endif
