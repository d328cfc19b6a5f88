/*
 * Works out when delivery next needs a round.  Every round ends by asking about all the sinks.
 * Between rounds only a sink whose window has changed is asked about, so idle sinks cost nothing.
 */
#ifndef DELIVERY_NEXT_ROUND_H
#define DELIVERY_NEXT_ROUND_H

#include "delivery/sink.h"

extern void next_round_reset(bool take_more);
extern void next_round_want_by(Instant at);
extern void next_round_consider(Sink *sink);
extern Instant next_round_at(void);

#endif
