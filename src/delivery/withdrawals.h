/*
 * Takes a message back, from every sink that has not sent it.
 *
 * Only the dispatcher that would send a message can tell whether it has, so anyone may ask, and the
 * dispatchers do the work in their rounds:
 *
 * 1. The leader makes the message in the log expire, so whoever reads it later will not send it.
 *    It replaces the request by one for each sink that takes the message.
 * 2. The dispatcher that has that sink's lane makes its copies expire: those in memory and the
 *    parked one, which also gives up its key.  A request that is in flight runs its course.
 * 3. If the message had not been sent, its saga is told so in the same transaction.
 *
 * Nothing is sent during a round, and the next round's snapshot sees the first step.  So no message
 * is sent after its saga has been told that it was not.
 */
#ifndef DELIVERY_WITHDRAWALS_H
#define DELIVERY_WITHDRAWALS_H

#include "utils/uuid.h"

/* For a message that was not delayed.  It takes effect once the transaction has committed. */
extern void withdrawals_request(const pg_uuid_t *id);

/* For dispatchers: there may be some.  Serve them when the round has done all its reading. */
extern void withdrawals_expect(void);
extern bool withdrawals_are_expected(void);
extern bool withdrawals_serve(void);

#endif
