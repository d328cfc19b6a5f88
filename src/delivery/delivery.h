/*
 * What the dispatcher calls to move messages from the log to the sinks.
 *
 * A round is one short transaction.  For each sink that is not locked it records the verdicts on
 * earlier requests, fills the window from parked rows and from the log, and saves the progress if
 * that is due.  A round that has written parked rows always saves, so the two never disagree.
 * Nothing is sent during a round: see send.h.
 */
#ifndef DELIVERY_DELIVERY_H
#define DELIVERY_DELIVERY_H

#include "util/clock.h"

typedef struct DeliveryRound
{
	bool take_more; /* from the log and from parked rows */
	bool save_all;  /* rather than only what is due to be saved */
	bool review;    /* look for reasons to alert */
} DeliveryRound;

extern void delivery_run_round(DeliveryRound round);
extern Instant delivery_round_wanted_at(void);
extern int delivery_in_flight(void);
extern Instant delivery_next_work_at(void);
extern void delivery_leave_marks(void);
extern const char *delivery_describe(void);

#endif
