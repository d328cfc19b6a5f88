/*
 * The dispatcher's side of a sink with a loaded driver.  It makes a parcel of each request and
 * hands those to the sink's thread (thread.h).  All threads ring one doorbell when they hand
 * requests back.
 */
#ifndef DRIVERS_BROKER_SINK_H
#define DRIVERS_BROKER_SINK_H

#include "drivers/broker/thread.h"

#define TOPIC_PLACEHOLDER "{topic}"

/* The destination may be NULL. */
extern void *broker_sink_open(const BrokerRoute *route, const char *destination,
							  bool sends_envelope);
extern void broker_sink_submit(void *connection, Request *original);
extern void broker_sink_flush(void *connection);
extern void broker_sink_close(void *connection);

#endif
