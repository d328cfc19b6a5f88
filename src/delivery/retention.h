/* Removes what is older than saga_outbox.retention, once no sink needs it from the log. */
#ifndef DELIVERY_RETENTION_H
#define DELIVERY_RETENTION_H

#include "util/clock.h"

/* Updates the segment that producers append to, and returns when to call again. */
extern Instant retention_run(int *current_segment, Instant now);

#endif
