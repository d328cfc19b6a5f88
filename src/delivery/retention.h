/*
 * Removes what is older than saga_outbox.retention, once no sink needs it from the log.
 *
 *   IDLE --- a segment expires ---> EVICTING --- all sinks are past it ---> SETTLED
 *    ^                                                                         |
 *    +--------- it is truncated after a grace period, or stays locked ---------+
 *
 * The leader fixes an ordinal when it leaves IDLE, so that sinks have a target that they can reach.
 * Sinks that are stalled park what they need of the log up to that ordinal.  A change of the
 * settings leads back to IDLE from any state.  A follower is always FOLLOWING, and only copies the
 * ordinal.
 */
#ifndef DELIVERY_RETENTION_H
#define DELIVERY_RETENTION_H

#include "shared/registry.h"

/* For the leader.  Updates the facts, and returns when to call again. */
extern Instant retention_run(LogFacts *facts, Instant now);
extern void retention_follow(const LogFacts *facts);

/* The ordinal up to which the log is wanted back, or NOTHING_EXPIRED, which is below them all. */
extern int64 retention_evict_through(void);

/* Begins every round. */
extern void retention_give_way(void);

#endif
