/*
 * While someone holds an old snapshot, the index on parked keys keeps an entry for every row that
 * has been delivered, and each look for a key's first row would step over all of them.  So a sink
 * remembers a floor for each long queue: a position below which that key has no row that holds it.
 *
 * Keys are in UTF-8.  Forgetting a floor is always safe.
 */
#ifndef DELIVERY_FLOORS_H
#define DELIVERY_FLOORS_H

#include "delivery/sink.h"

#define NO_FLOOR 0

extern int64 floors_get(const Sink *sink, const char *key);
extern void floors_set(Sink *sink, const char *key, int64 position);
extern int64 floors_lower(Sink *sink, const char *key, int64 position);
extern void floors_forget(Sink *sink);

#endif
