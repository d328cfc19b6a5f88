/*
 * A few slow or failing keys can fill a sink's window, while messages of other keys lie unread in
 * the log.  The lookahead searches the log for such a message.  Reaching it means parking the
 * messages before it, which costs a write for each, so that is done only once one has been found.
 * Until then the backlog stays in the log.
 */
#ifndef DELIVERY_LOOKAHEAD_H
#define DELIVERY_LOOKAHEAD_H

#include "delivery/sink.h"

static inline bool
lookahead_has_found(const Sink *sink)
{
	return sink->lookahead.free_ordinal > sink->reader.ordinal;
}

/* Call before the delivery leaves the window. */
static inline void
lookahead_after_success(Sink *sink, const Delivery *delivery)
{
	sink->lookahead.key_came_free |= delivery->queue && delivery->queue->length == 1;
}

extern void lookahead_restart(Sink *sink);
extern Instant lookahead_wanted_at(Sink *sink);
extern void lookahead_run(Sink *sink, Instant now);

#endif
