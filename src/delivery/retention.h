/* Removes what is older than saga_outbox.retention, once no sink needs it from the log. */
#ifndef DELIVERY_RETENTION_H
#define DELIVERY_RETENTION_H

#include "shared/registry.h"

/* For the leader.  Updates the segment to append to and what is expiring; returns when to call
 * again. */
extern Instant retention_run(LogFacts *facts, Instant now);

/* Begins every round. */
extern void retention_give_way(void);

#endif
