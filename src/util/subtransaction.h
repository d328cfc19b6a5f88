#ifndef UTIL_SUBTRANSACTION_H
#define UTIL_SUBTRANSACTION_H

/*
 * Runs a function in a subtransaction, in the caller's memory context.  If it raises an error, what
 * it did is rolled back and the error is returned.  Otherwise the result is NULL.
 */
extern ErrorData *subtransaction_try(void (*function)(void *arg), void *arg);

#endif
