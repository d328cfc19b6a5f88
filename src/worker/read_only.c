#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "shared/memory.h"
#include "storage/table.h"
#include "util/clock.h"
#include "worker/read_only.h"

#define ENTRY_PREFIX "default_transaction_read_only="

/* This keeps the look at the catalog off the path of each step. */
#define LOOK_INTERVAL MILLISECONDS(10)

/* The launcher writes it, and others read it.  One byte needs no lock. */
static volatile bool *
server_setting(void)
{
	static bool *is_on;

	if (!is_on)
		is_on = shared_memory_attach("saga_outbox_read_only", sizeof(bool));
	return is_on;
}

/* For the launcher.  It has no database, so its value is the server's. */
void
read_only_publish_server_setting(void)
{
	Assert(!OidIsValid(MyDatabaseId));
	*server_setting() = DefaultXactReadOnly;
}

/* Looks at the settings for all roles in that database, or in all databases for InvalidOid. */
static bool
find_in_catalog(Oid database, bool *is_on)
{
	Relation table = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData keys[] = {
		key_equal(Anum_pg_db_role_setting_setdatabase, F_OIDEQ, ObjectIdGetDatum(database)),
		key_equal(Anum_pg_db_role_setting_setrole, F_OIDEQ, ObjectIdGetDatum(InvalidOid))};
	SysScanDesc scan =
		systable_beginscan(table, DbRoleSettingDatidRolidIndexId, true, NULL, lengthof(keys), keys);
	HeapTuple row = systable_getnext(scan);
	bool null = true;
	Datum config =
		row ? heap_getattr(row, Anum_pg_db_role_setting_setconfig, RelationGetDescr(table), &null)
			: 0;
	Datum *entries = NULL;
	int count = 0;
	bool found = false;

	if (!null)
		deconstruct_array(DatumGetArrayTypeP(config), TEXTOID, -1, false, TYPALIGN_INT, &entries,
						  NULL, &count);
	for (int i = 0; i < count && !found; i++)
	{
		const char *entry = TextDatumGetCString(entries[i]);

		found = pg_strncasecmp(entry, ENTRY_PREFIX, strlen(ENTRY_PREFIX)) == 0 &&
				parse_bool(entry + strlen(ENTRY_PREFIX), is_on);
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return found;
}

/* Where it has been turned on, or NULL.  The places are in the order that a new session goes by. */
static const char *
find_source(void)
{
	bool is_on;

	if (find_in_catalog(MyDatabaseId, &is_on))
		return is_on ? "database" : NULL;
	if (find_in_catalog(InvalidOid, &is_on))
		return is_on ? "roles" : NULL;
	return *server_setting() ? "server" : NULL;
}

/* It may be called inside or outside a transaction. */
bool
read_only_is_on(void)
{
	static Instant look_at;
	static bool is_on;
	Instant now = clock_now();

	if (now < look_at)
		return is_on;

	MemoryContext caller = CurrentMemoryContext;
	bool outside = !IsTransactionState();

	if (outside)
		StartTransactionCommand();
	is_on = find_source() != NULL;
	if (outside)
		CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	look_at = now + LOOK_INTERVAL;
	return is_on;
}

PG_FUNCTION_INFO_V1(saga_outbox_read_only_source);
Datum
saga_outbox_read_only_source(PG_FUNCTION_ARGS)
{
	const char *source = find_source();

	if (!source)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(source));
}
