#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "shared/registry.h"
#include "shared/workers.h"
#include "util/settings.h"

PG_MODULE_MAGIC;

void _PG_init(void);

/* When the library is not preloaded, its first use starts the launcher: see registry_wake(). */
void
_PG_init(void)
{
	settings_define();
	if (!process_shared_preload_libraries_in_progress)
		return;
	registry_preload();
	if (!IsBinaryUpgrade)
		workers_preload_launcher();
}
