/*
 * Measures how a dispatcher spends its time.  The measure is the clock and not CPU time, so that a
 * dispatcher that waits for a processor counts as busy.
 */
#ifndef WORKER_LOAD_H
#define WORKER_LOAD_H

#include "util/clock.h"

/* As percentages of the time since the last sample. */
typedef struct Load
{
	int busy;              /* not asleep */
	int divisible;         /* on requests that more dispatchers would divide: see delivery/send.h */
	bool has_slow_request; /* its sink would send nothing until that ends, if it were handed over */
} Load;

extern void load_note_round(Duration took);

/* Call once per turn.  It returns false unless a sample is due. */
extern bool load_sample(Load *load);

/* How many processors the server may use. */
extern int load_processors(void);

#endif
