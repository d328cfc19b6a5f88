/*
 * Looks ahead in the log for a message that a sink could send, if only it got past those before it
 * whose keys are failing or slow.  Getting past means parking them, which is worth it only then:
 * without one, the backlog stays in the log.
 */
#ifndef DELIVERY_SCOUT_H
#define DELIVERY_SCOUT_H

#include "delivery/sink.h"

static inline bool
scout_has_found(const Sink *sink)
{
	return sink->reader.free_ordinal > sink->reader.ordinal;
}

extern bool scout_can_look(const Sink *sink);
extern void scout_turn_back_if_due(Sink *sink, Instant now);
extern void scout_look(Sink *sink);

#endif
