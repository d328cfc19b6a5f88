/* A plan is read at every move, and an application's transactions mostly have the same few. */
#ifndef SAGA_PLAN_CACHE_H
#define SAGA_PLAN_CACHE_H

#include "saga/definition.h"

/* The result lasts as long as both the current memory context and the transaction. */
extern const Definition *plan_cache_get(Jsonb *plan, Definition *(*parse)(Jsonb *plan));

#endif
