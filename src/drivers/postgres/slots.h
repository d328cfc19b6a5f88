/*
 * Rations a participant's prepared transactions, of which it has max_prepared_transactions.
 *
 * A saga keeps the slot of each prepared branch until it has them all.  If first branches took
 * every slot, no saga could end.  So a branch is admitted only if it leaves room for those that its
 * saga has yet to prepare, on whichever server:
 *
 * - A saga with n branches gets its first only while less than 1/n of the slots are in use.
 * - A later branch leaves one slot for each that is still to come.  This is the banker's rule: the
 *   saga that needs the fewest can always go on, so sagas cannot deadlock over slots.
 *
 * The number in use is an upper bound: what the server last counted, and all branches that were
 * under way then or have been admitted since.  The server counts again when that bound is in the
 * way.  It also does so regularly, because other coordinators take slots too.  Every postgres sink
 * is in the leader, so all sinks that lead to one server share its account.
 *
 * None of this is durable, and atomicity does not rest on it.  A branch that is admitted wrongly
 * fails at PREPARE TRANSACTION, and its saga tries again.
 */
#ifndef DRIVERS_POSTGRES_SLOTS_H
#define DRIVERS_POSTGRES_SLOTS_H

#include "drivers/call.h"
#include "drivers/postgres/script.h"

/* What one connection has to do with its server's slots.  It begins as zeroes. */
typedef struct SlotClaim
{
	struct SlotAccount *account; /* NULL until the connection has counted once */
	Call call;
	Instant gives_up_at;
	bool admitted;
	bool may_not_count; /* its role lacks the privilege, so its branches are not rationed */
	int64 ended_before_count;
} SlotClaim;

/* False if the request needs no slot. */
extern bool slots_claim(SlotClaim *claim, const Request *request, Duration timeout);
extern bool slots_admit(SlotClaim *claim, Instant now);

/* For the end of any request.  The code is its SQLSTATE, or empty. */
extern void slots_end_claim(SlotClaim *claim, const char *code);

/* When a claim that has not been admitted should have the server count. */
extern Instant slots_count_at(const SlotClaim *claim);

/* The script succeeds with no answer if the role may not count. */
extern Script slots_begin_count(SlotClaim *claim, Duration timeout, Instant now);

/* False if the answer was of no use yet, because the connection is new to that server. */
extern bool slots_end_count(SlotClaim *claim, const char *answer, Instant now);

#endif
