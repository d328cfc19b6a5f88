/*
 * Loads parked messages into the window when they are due.
 *
 * Nothing is written to claim a row.  Every loaded row is in a key queue, a keyless one in a queue
 * of its own, and a due row whose queue exists is passed over until that queue has ended.
 */
#ifndef DELIVERY_RETRIES_H
#define DELIVERY_RETRIES_H

#include "delivery/sink.h"

extern Instant retries_wanted_at(const Sink *sink);
extern void retries_load(Sink *sink);
extern void retries_reload(Sink *sink);

#endif
