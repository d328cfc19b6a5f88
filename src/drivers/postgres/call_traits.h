/* The traits of a call (drivers/call.h) that only the postgres driver acts on.  These are stored.
 */
#ifndef DRIVERS_POSTGRES_CALL_TRAITS_H
#define DRIVERS_POSTGRES_CALL_TRAITS_H

#include "drivers/call.h"

typedef enum PostgresCallTrait
{
	CALL_UNDO = 0x4,       /* its step is undone automatically, in the sink's database */
	CALL_TWO_PHASE = 0x8,  /* its step is a prepared transaction there */
	CALL_OFF_LOCKS = 0x80, /* it may not write rows that its saga has locked */
} PostgresCallTrait;

StaticAssertDecl((CALL_UNDO | CALL_TWO_PHASE) == CALL_STEP_LOCKS, "both kinds of step keep locks");

#endif
