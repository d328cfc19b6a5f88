/* Keeps the transactions and half messages of a missing role going, where no function of its is
 * involved. */
#ifndef WORKER_MISSING_OWNERS_H
#define WORKER_MISSING_OWNERS_H

extern void missing_owners_tend(void);

#endif
