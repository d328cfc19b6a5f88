#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "storage/query.h"
#include "worker/missing_owners.h"

static bool roles_have_changed = true;

static void
note_change(Datum arg, int cache, uint32 hash)
{
	roles_have_changed = true;
}

/* For the leader's housekeeping.  It looks at the sagas only after a change to some role. */
void
missing_owners_tend(void)
{
	static Statement query = {"SELECT saga_outbox.adopt_plans_without_functions()"};
	static bool watching;

	if (!watching)
		CacheRegisterSyscacheCallback(AUTHOID, note_change, 0);
	watching = true;
	if (!roles_have_changed)
		return;
	roles_have_changed = false;
	query_run(&query, NULL);
	roles_have_changed |= !DatumGetBool(query_datum(0, 0));
}
