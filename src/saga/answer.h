/* Reads an answer: a success gives the step's result, and a refusal gives its reason. */
#ifndef SAGA_ANSWER_H
#define SAGA_ANSWER_H

#include "saga/ending.h"

/* The content type may be NULL.  JSON that cannot be read makes the outcome unknown. */
extern void answer_read(Ending *ending, const char *bytes, size_t size, const char *content_type);
extern char *answer_excerpt(const char *bytes, size_t size);
extern Ending answer_apply_templates(const Ending *ending, const Target *target);
extern void answer_quote_refusal(Ending *ending);

#endif
