#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "worker/guest.h"

typedef const char *const Override[2];

static void
override(Override *overrides, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (GetConfigOption(overrides[i][0], true, false))
			SetConfigOption(overrides[i][0], overrides[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

/* Users' functions keep the rest of their role's settings, its search path and isolation included.
 */
void
guest_override_executor_settings(void)
{
	static Override overrides[] = {
		{"default_transaction_read_only", "off"},
		{"default_transaction_deferrable", "off"},
		{"transaction_timeout", "0"},

		/* The fence decides what must be on disk, and nothing may wait for a standby. */
		{"synchronous_commit", "off"},
	};

	override(overrides, lengthof(overrides));
}

/* Workers inherit ALTER DATABASE SET and ALTER ROLE SET, which are meant for applications. */
void
guest_override_settings(void)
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

	guest_override_executor_settings();
	override(overrides, lengthof(overrides));
}

void
guest_reload_configuration(void)
{
	if (!ConfigReloadPending)
		return;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
}

/*
 * Whether someone is dropping, renaming, moving or copying the database.  They lock it and then
 * give its sessions five seconds to leave.  Watching the lock needs no hook, and so no preloading.
 */
bool
guest_database_is_wanted(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

static uint64
hash_our_settings(HeapTuple row, TupleDesc columns)
{
	bool null;
	Datum settings = heap_getattr(row, Anum_pg_db_role_setting_setconfig, columns, &null);
	ArrayIterator each = array_create_iterator(DatumGetArrayTypeP(settings), 0, NULL);
	uint64 hash = 0;
	Datum setting;

	while (array_iterate(each, &setting, &null))
	{
		char *entry = TextDatumGetCString(setting);

		if (pg_strncasecmp(entry, "saga_outbox.", strlen("saga_outbox.")) == 0)
			hash += hash_bytes_extended((unsigned char *) entry, (int) strlen(entry), 0);
	}
	return hash;
}

/* Whether ALTER DATABASE has changed ours since the first call.  Only a new connection applies
 * them. */
bool
guest_settings_have_changed(void)
{
	static bool known;
	static uint64 first_hash;
	Relation settings = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData key;
	uint64 hash = 0;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(MyDatabaseId));

	SysScanDesc scan =
		systable_beginscan(settings, DbRoleSettingDatidRolidIndexId, true, NULL, 1, &key);

	while ((row = systable_getnext(scan)))
		hash += hash_our_settings(row, RelationGetDescr(settings));
	systable_endscan(scan);
	table_close(settings, AccessShareLock);
	if (!known)
		first_hash = hash;
	known = true;
	return hash != first_hash;
}
