/*
 * Deals sinks out among a database's dispatchers.  What one of them has of a sink is a share: all
 * of it, or some of its lanes, with a row in saga_outbox.progress.
 *
 * A share never moves while it is in use.  Whoever finds that a sink is dealt wrongly stops sending
 * to it, waits for its requests to end, saves, and releases its share.  Once all are released, or
 * their dispatchers are gone, the leader replaces them.
 */
#ifndef DELIVERY_DEAL_H
#define DELIVERY_DEAL_H

#include "delivery/sink.h"

/* For the leader. */
extern bool deal_review(void);
extern void deal_sink(int32 id);
extern bool deal_awaits_lock(void);

extern void deal_release(Sink *sink);

#endif
