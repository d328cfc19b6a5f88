/*
 * Lets a user's function give its executor back while it waits for a lock.
 *
 * A function waits as in any other session for as long as nothing else needs its executor.  When
 * something does, a timer cancels the wait, the transaction is rolled back, and the function is
 * called again later as the same attempt.  The wait ends as a cancelled query and not as a lock
 * time-out, which WHEN OTHERS would catch and which the function may use for its own purposes.
 */
#ifndef WORKER_LOCK_WAIT_H
#define WORKER_LOCK_WAIT_H

#include "util/clock.h"

/* Around the call.  "waited" is the time since the attempt's first call, or 0 if this is that. */
extern void lock_wait_watch(Duration waited, Duration timeout);
extern void lock_wait_stop(void); /* raises if the function has caught the cancellation */

/* After any failed transaction.  If the attempt has timed out, the error is made to say so. */
extern bool lock_wait_gave_way(ErrorData *error);

/* How long an attempt that has given way stays away. */
extern Duration lock_wait_pause(Duration waited);

#endif
