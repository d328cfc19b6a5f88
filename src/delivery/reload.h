/* Keeps the dispatcher's sinks in step with their tables, as saga_outbox.requests tells it to. */
#ifndef DELIVERY_RELOAD_H
#define DELIVERY_RELOAD_H

#include "delivery/sink.h"

extern void reload_all_sinks(void);
extern void reload_requested_sinks(void);
extern void unload_sink(Sink *sink);

#endif
