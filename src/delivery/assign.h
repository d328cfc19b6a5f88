/*
 * Assigns sinks to a database's dispatchers.  What one of them has of a sink is a share: all
 * of it, or some of its lanes, with a row in saga_outbox.progress.
 *
 * A share never moves while it is in use.  Whoever finds that a sink is assigned wrongly stops
 * sending to it, waits for its requests to end, saves, and releases its share.  Once all are
 * released, or their dispatchers are gone, the leader replaces them.
 */
#ifndef DELIVERY_ASSIGN_H
#define DELIVERY_ASSIGN_H

#include "delivery/sink.h"

/* For the leader. */
extern bool assign_review(void);
extern void assign_sink(int32 id);
extern bool assign_awaits_lock(void);

/* For the holder of a share. */
extern bool assign_can_release(const Sink *sink);
extern void assign_release(Sink *sink);

#endif
