/*
 * Keeps the transactions and half messages of a role that no longer exists going, as far as they
 * need none of its functions.
 */
#ifndef WORKER_MISSING_OWNERS_H
#define WORKER_MISSING_OWNERS_H

extern void missing_owners_tend(void);

#endif
