#include "postgres.h"

#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/lock.h"
#include "utils/guc.h"

#include "worker/environment.h"
#include "worker/read_only.h"

typedef const char *const Override[2];

static void
override(Override *overrides, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (GetConfigOption(overrides[i][0], true, false))
			SetConfigOption(overrides[i][0], overrides[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

/* Users' functions keep their role's other settings, such as search path and isolation level. */
void
environment_override_executor_settings(void)
{
	static Override overrides[] = {
		{"default_transaction_deferrable", "off"},
		{"transaction_timeout", "0"},

		/* The fence decides what must be on disk, and nothing may wait for a standby. */
		{"synchronous_commit", "off"},
	};

	override(overrides, lengthof(overrides));

	/* The launcher writes nothing, and follows the server's value for the others: see read_only.h.
	 */
	if (OidIsValid(MyDatabaseId))
		SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);
	else
		read_only_publish_server_setting();
}

/* Workers inherit ALTER DATABASE SET and ALTER ROLE SET, which are meant for applications. */
void
environment_override_settings(void)
{
	static Override overrides[] = {
		{"role", "none"},
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"statement_timeout", "0"},
		{"lock_timeout", "0"},
		{"row_security", "off"},
		{"client_min_messages", "error"},

		/* Our tables swing between empty and huge faster than their statistics follow. */
		{"enable_seqscan", "off"},
		{"enable_bitmapscan", "off"},
		{"enable_sort", "off"},
		{"enable_indexscan", "on"},
		{"enable_tidscan", "on"},
		{"plan_cache_mode", "force_generic_plan"},
		{"jit", "off"},
		{"max_parallel_workers_per_gather", "0"},
	};

	environment_override_executor_settings();
	override(overrides, lengthof(overrides));
}

void
environment_reload_configuration(void)
{
	if (!ConfigReloadPending)
		return;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	if (!OidIsValid(MyDatabaseId))
		read_only_publish_server_setting();
}

/*
 * Whether someone is dropping, renaming, moving or copying the database.  They lock it and then
 * give its sessions five seconds to leave.  Watching the lock needs no hook, and so no preloading.
 */
bool
environment_database_is_wanted(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}
