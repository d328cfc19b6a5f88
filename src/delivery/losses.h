/*
 * A message that was sequenced and is no longer in the log was removed by someone else, or by
 * damage.  Nothing here can bring it back, and stopping would cost every later message too.  So the
 * sink goes on, and the loss is recorded with its progress, for health, deliveries and an alert.
 */
#ifndef DELIVERY_LOSSES_H
#define DELIVERY_LOSSES_H

#include "delivery/sink.h"

extern void losses_record(Sink *sink, const Spans *positions);
extern void losses_check(Sink *sink, Snapshot snapshot, const Spans *positions);

#endif
