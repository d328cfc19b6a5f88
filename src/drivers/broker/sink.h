/* The dispatcher's side of a line (line.h): it turns requests into parcels, and back. */
#ifndef DRIVERS_BROKER_SINK_H
#define DRIVERS_BROKER_SINK_H

#include "drivers/broker/thread.h"

#define TOPIC_PLACEHOLDER "{topic}"

/* The destination may be NULL. */
extern void *courier_open(const BrokerRoute *route, const char *destination, bool sends_envelope);
extern void courier_submit(void *connection, Request *request);
extern void courier_flush(void *connection);
extern void courier_close(void *connection);

#endif
