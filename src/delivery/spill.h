/*
 * A few slow keys can fill the window with messages that only wait, while those of other keys lie
 * unread in the log.  Their queues are then parked to make room.
 */
#ifndef DELIVERY_SPILL_H
#define DELIVERY_SPILL_H

#include "delivery/sink.h"

extern Instant spill_wanted_at(Sink *sink);
extern void spill_slow_keys(Sink *sink, Instant now);

#endif
