/* The alert for sagas that are overdue.  It is the leader's, since executors may be the cause. */
#ifndef SAGA_OVERDUE_H
#define SAGA_OVERDUE_H

#include "util/clock.h"

/* Call often, in a round. */
extern void overdue_review(Instant now);

#endif
