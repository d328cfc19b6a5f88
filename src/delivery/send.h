/* Hands ready messages to drivers, within each sink's limits, and acts on the results. */
#ifndef DELIVERY_SEND_H
#define DELIVERY_SEND_H

#include "delivery/sink.h"

/* Told of every sink whose window has changed outside a round. */
extern void (*send_on_change)(Sink *sink);

extern void send_consider(Sink *sink);
extern void send_forget(Sink *sink);
extern Instant send_ready(void);

#endif
