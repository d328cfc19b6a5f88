/*
 * Reads the log into the sinks' windows, as far as the fence.  Sinks at the same place share one
 * read.
 *
 * A message that a sink wants goes into its window, unless its key has parked rows, which it must
 * follow, or retention wants the log back from a stalled sink.  In those cases it is parked.
 */
#ifndef DELIVERY_FEED_H
#define DELIVERY_FEED_H

#include "delivery/sink.h"

extern bool feed_is_wanted(const Sink *sink);
extern void feed_sinks(void);
extern void feed_start_after(Sink *sink, int64 ordinal);
extern void feed_restore(Sink *sink, const Spans *positions);

#endif
