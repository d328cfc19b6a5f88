/* Finds the subscriptions to a topic without asking every sink about every message. */
#ifndef DELIVERY_ROUTES_H
#define DELIVERY_ROUTES_H

#include "delivery/sink.h"

/* Reads the sink's subscriptions from their table. */
extern void routes_load(Sink *sink);

/* A list of Subscription, good until the next call of any of these functions. */
extern List *routes_for(Datum topic);
extern void routes_forget(void);

#endif
