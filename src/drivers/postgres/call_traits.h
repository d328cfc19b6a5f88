/* The traits of a call (drivers/call.h) that only the postgres driver acts on.  These are stored.
 */
#ifndef DRIVERS_POSTGRES_CALL_TRAITS_H
#define DRIVERS_POSTGRES_CALL_TRAITS_H

#include "drivers/call.h"

typedef enum PostgresCallTrait
{
	CALL_UNDO = 0x4,         /* its step is undone automatically, in the sink's database */
	CALL_TWO_PHASE = 0x8,    /* its step is a prepared transaction there */
	CALL_OFF_LOCKS = 0x80,   /* it may not write rows that its saga has locked */
	CALL_HAS_BRANCH = 0x400, /* its saga has a prepared transaction already */
} PostgresCallTrait;

/* The bits from this one up count the other two-phase steps that the saga has yet to prepare. */
#define CALL_BRANCH_TO_COME 0x10000

/* In place of a SQLSTATE: the action was not tried, because the server had no slot for it. */
#define CODE_NO_SLOT "full"

static inline int
call_branches_to_come(const Call *call)
{
	return call->traits / CALL_BRANCH_TO_COME;
}

StaticAssertDecl((CALL_UNDO | CALL_TWO_PHASE) == CALL_STEP_LOCKS, "both kinds of step keep locks");

#endif
