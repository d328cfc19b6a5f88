/* Does with one row of a source what the function that made it would have done here. */
#ifndef SOURCE_INTAKE_H
#define SOURCE_INTAKE_H

#include "source/arrival.h"

/* Raises what that function would.  With "may_be_repeat", a row that is known here is passed over.
 */
extern void intake_apply(const Arrival *arrival, bool may_be_repeat);

/* False if all ids in a batch of messages are new and different, so that none needs a look-up. */
extern bool intake_may_know_messages(const PGresult *rows);

#endif
