/*
 * All that a dispatcher does in the database happens in rounds.  A round is a short transaction
 * that tries its locks before it takes its snapshot, and waits for no socket.  What it has written
 * is made known to other processes only after its commit.
 */
#ifndef WORKER_ROUND_H
#define WORKER_ROUND_H

#include "util/clock.h"

typedef enum RoundResult
{
	ROUND_DONE,
	ROUND_RESTART,      /* a new dispatcher must take over, once requests have ended */
	ROUND_ABANDON,      /* what is in memory no longer belongs to these tables */
	ROUND_NO_EXTENSION, /* of our version */
} RoundResult;

/* A closing round only saves what has been done. */
extern RoundResult round_run(bool closing);
extern Instant round_end_turn(bool may_work);
extern Instant round_wanted_at(void);
extern bool round_allows_sending(void);
extern Instant round_next_work_at(void);

#endif
