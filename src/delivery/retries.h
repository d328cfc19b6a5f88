/* Loads parked messages into the window when they are due. */
#ifndef DELIVERY_RETRIES_H
#define DELIVERY_RETRIES_H

#include "delivery/sink.h"

extern Instant retries_wanted_at(const Sink *sink);
extern void retries_load(Sink *sink);
extern void retries_reload(Sink *sink);

#endif
