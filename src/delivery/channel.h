/*
 * Opens and closes a sink's driver as its options, and the files that they refer to, change.
 *
 * New requests use the sink's current channel.  One that has been replaced is retired, and stays
 * open until its requests have ended, so a change of options aborts nothing that is in flight.
 */
#ifndef DELIVERY_CHANNEL_H
#define DELIVERY_CHANNEL_H

#include "delivery/sink.h"

/* The first three run in a transaction. */
extern void channel_configure(Sink *sink, const SinkSetup *setup);
extern void channel_review(Sink *sink, Instant now);
extern void channel_try_now(Sink *sink);
extern void channel_recall(Sink *sink);
extern bool channel_is_quiet(const Sink *sink);
extern void channel_close_drained(Sink *sink);
extern void channel_close_all(Sink *sink);

#endif
