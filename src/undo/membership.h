/* Which global transaction the current one works for, and the barrier against late joiners. */
#ifndef UNDO_MEMBERSHIP_H
#define UNDO_MEMBERSHIP_H

#include "storage/lockdefs.h"

#include "undo/undo.h"

typedef struct Membership
{
	pg_uuid_t gid;
	const char *branch;
} Membership;

typedef enum Decision
{
	DECIDED_NOTHING,
	DECIDED_COMMIT,
	DECIDED_ROLLBACK,
} Decision;

/* NULL if the transaction has not joined one. */
extern const Membership *membership_joined(void);
extern bool membership_acts_for(const pg_uuid_t *gid);

/* Waits for transactions that have joined, and keeps others out.  Raises on a contrary decision. */
extern bool membership_close(const pg_uuid_t *gid, Decision decision);
extern void membership_unlock(const pg_uuid_t *gid);
extern bool membership_is_locked(const pg_uuid_t *gid, LOCKMODE mode);

#endif
