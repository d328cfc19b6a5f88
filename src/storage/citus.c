#include "postgres.h"

#include <dlfcn.h>

#include "access/xact.h"
#include "fmgr.h"
#include "lib/ilist.h"
#include "utils/guc.h"

#include "storage/citus.h"

typedef struct Citus
{
	bool (*is_in_database)(void);
	void (*coordinate)(void);
	void (*use_two_phases)(void);
	dlist_head *remote_transactions;
} Citus;

static Citus citus;
static bool transaction_is_ours;

/*
 * Citus commits the shards' prepared transactions right after the local commit, so that one must
 * by then be safe from a crash and a failover.  Transactions that use no shard keep their setting.
 */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && transaction_is_ours &&
		!dlist_is_empty(citus.remote_transactions) &&
		synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_FLUSH)
		(void) set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
		transaction_is_ours = false;
}

/* Citus can only be preloaded, so one look is enough.  It may be loaded after this library. */
static bool
find_citus(void)
{
	static bool looked;
	static bool found;

	if (looked)
		return found;
	citus = (Citus){dlsym(RTLD_DEFAULT, "CitusHasBeenLoaded"),
					dlsym(RTLD_DEFAULT, "UseCoordinatedTransaction"),
					dlsym(RTLD_DEFAULT, "Use2PCForCoordinatedTransaction"),
					dlsym(RTLD_DEFAULT, "InProgressTransactions")};
	found = citus.is_in_database && citus.coordinate && citus.use_two_phases &&
			citus.remote_transactions;
	if (found)
		RegisterXactCallback(at_transaction_end, NULL);
	looked = true;
	return found;
}

void
citus_commit_together(void)
{
	if (!find_citus() || transaction_is_ours || !citus.is_in_database())
		return;

	/*
	 * In a transaction block Citus does this by itself when it reaches a shard.  Doing it sooner
	 * would make Citus refuse PREPARE TRANSACTION even for a transaction that reaches none.
	 */
	if (!IsTransactionBlock())
		citus.coordinate();
	citus.use_two_phases();
	transaction_is_ours = true;
}

/* It returns true, so that it can be a part of a statement that runs anyway. */
PG_FUNCTION_INFO_V1(saga_outbox_commit_together);
Datum
saga_outbox_commit_together(PG_FUNCTION_ARGS)
{
	citus_commit_together();
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(saga_outbox_citus_is_callable);
Datum
saga_outbox_citus_is_callable(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(find_citus());
}
