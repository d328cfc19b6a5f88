/* Turns the body of a successful answer to an action into the step's result. */
#ifndef SAGA_ANSWER_H
#define SAGA_ANSWER_H

#include "saga/ending.h"

/* The content type may be NULL.  JSON that cannot be read makes the outcome unknown. */
extern void answer_read(Ending *ending, const char *bytes, size_t size, const char *content_type);

#endif
