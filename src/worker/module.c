#include "postgres.h"

#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "shared/registry.h"
#include "shared/workers.h"
#include "util/settings.h"

PG_MODULE_MAGIC;

void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	if (IsBinaryUpgrade)
		return;
	if (process_shared_preload_libraries_in_progress)
	{
		registry_preload();
		workers_preload_launcher();
	}
	else if (MyBackendType == B_BACKEND && !RecoveryInProgress())
	{
		/* Any use, even a look at a view, gets a backlog moving after a restart. */
		registry_attach();
		registry_wake(0);
	}
}
