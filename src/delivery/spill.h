/*
 * A few slow or failing keys can keep a sink from reading on, while messages of other keys lie
 * unread in the log.  This decides when to look for those, and parks slow keys' queues to reach
 * them.
 */
#ifndef DELIVERY_SPILL_H
#define DELIVERY_SPILL_H

#include "delivery/sink.h"

extern Instant spill_wanted_at(Sink *sink);
extern void spill_if_worthwhile(Sink *sink, Instant now);

#endif
