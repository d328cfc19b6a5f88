#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "fmgr.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "storage/catalog.h"
#include "storage/installation.h"
#include "util/ids.h"

static const pg_uuid_t no_id;

static Oid watched_table;
static bool id_is_cached;
static bool server_is_noted;

/* All zeros if the tables have been emptied. */
pg_uuid_t
installation_read_id(void)
{
	Relation table = table_open(catalog()->installation, AccessShareLock);
	TupleTableSlot *row = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, SnapshotSelf, 0, NULL);
	pg_uuid_t id = no_id;
	bool null;

	if (table_scan_getnextslot(scan, ForwardScanDirection, row))
		id = *DatumGetUUIDP(slot_getattr(row, 1, &null));
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(table, AccessShareLock);
	return id;
}

bool
installation_id_is_none(const pg_uuid_t *id)
{
	return uuids_equal(id, &no_id);
}

bool
installation_exists(void)
{
	pg_uuid_t id = installation_read_id();

	return !installation_id_is_none(&id);
}

static void
invalidate(Datum arg, Oid relation)
{
	if (relation == InvalidOid || relation == watched_table)
		id_is_cached = server_is_noted = false;
}

static void
watch(void)
{
	if (watched_table == InvalidOid)
		CacheRegisterRelcacheCallback(invalidate, 0);
	watched_table = catalog()->installation;
}

/* It follows a new row at once, but may still be the id of one that has been deleted. */
pg_uuid_t
installation_cached_id(void)
{
	static pg_uuid_t id;

	if (id_is_cached)
		return id;
	watch();
	id = installation_read_id();
	id_is_cached = true;
	return id;
}

/* Call it before adding work that a copy would be held for: see note_server() in SQL. */
void
installation_note_server(void)
{
	if (server_is_noted || catalog()->outdated)
		return;
	watch();
	server_is_noted = DatumGetBool(OidFunctionCall0(catalog_function("note_server")));
}

/* An INSERT alone would tell no other session. */
PG_FUNCTION_INFO_V1(saga_outbox_announce_installation);
Datum
saga_outbox_announce_installation(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcacheByRelid(catalog()->installation);
	PG_RETURN_VOID();
}
