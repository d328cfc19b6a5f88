/* Reads the log into the sinks' windows.  Sinks at the same place share one read. */
#ifndef DELIVERY_FEED_H
#define DELIVERY_FEED_H

#include "delivery/sink.h"

extern bool feed_is_wanted(const Sink *sink);
extern void feed_sinks(void);
extern void feed_start_after(Sink *sink, int64 ordinal);
extern void feed_restore(Sink *sink, const Spans *positions);

#endif
