/*
 * The type saga_outbox.owner is a role's OID, and its name in a dump.
 *
 * A restore must load even where that role is missing, and must not give its work to another.  So
 * the name gets a number that no role can have, which the table missing_roles records.  The work
 * waits under that number until outbox_adopt() moves it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "storage/catalog.h"
#include "storage/query.h"
#include "storage/table.h"
#include "util/compat.h"
#include "roles/user_function.h"

/* No role has this number in any cluster: the first one's is 10. */
#define NOBODY "1"

/* PostgreSQL's own roles are numbered below this range, and all others above it. */
#define FIRST_STAND_IN FirstGenbkiObjectId
#define STAND_IN_COUNT (FirstNormalObjectId - FIRST_STAND_IN)

/* NULL if the number is free.  It sees what the other jobs of a parallel restore have not
 * committed. */
static char *
find_missing_role(Oid number, bool *is_certain)
{
	Relation table = table_open(catalog()->missing_roles, AccessShareLock);
	TupleTableSlot *row = table_slot_create(table, NULL);
	ScanKeyData key = key_equal(1, F_OIDEQ, ObjectIdGetDatum(number));
	SnapshotData dirty;
	char *name = NULL;
	bool null;

	InitDirtySnapshot(dirty);

	/* Without page mode, the snapshot describes the row that was last returned. */
	TableScanDesc scan = table_beginscan(table, &dirty, 1, &key);

	*is_certain = false;
	while (!*is_certain && table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		name = TextDatumGetCString(slot_getattr(row, 2, &null));
		*is_certain = !TransactionIdIsValid(dirty.xmin);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(table, AccessShareLock);
	return name;
}

/* Starting from a hash makes a subscriber agree with the rows that its publisher sends. */
static Oid
stand_in_for(const char *name)
{
	uint32 hash = hash_bytes((const uint8 *) name, (int) strlen(name)) % STAND_IN_COUNT;

	for (uint32 step = 0; step < STAND_IN_COUNT; step++)
	{
		Oid number = FIRST_STAND_IN + (hash + step) % STAND_IN_COUNT;
		bool is_certain;
		const char *holder = find_missing_role(number, &is_certain);

		if (holder && strcmp(holder, name) != 0)
			continue;
		if (!is_certain)
			table_write_row(catalog()->missing_roles, NULL,
							ARGUMENTS(argument(ObjectIdGetDatum(number)), argument_text(name)), 2);
		return number;
	}
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("more than %d roles are missing", STAND_IN_COUNT),
			errhint("Create the roles, and restore again."));
}

/* Anyone can call an input function, by a cast. */
static bool
may_be_restoring(void)
{
	return !XactReadOnly && !IsInParallelMode() &&
		   pg_class_aclcheck(catalog()->saga_runs, GetUserId(), ACL_INSERT) == ACLCHECK_OK;
}

PG_FUNCTION_INFO_V1(saga_outbox_owner_in);
Datum
saga_outbox_owner_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	List *names;

	if (text[strspn(text, "0123456789-")] == '\0' ||
		!SplitIdentifierString(pstrdup(text), '.', &names) || list_length(names) != 1 ||
		OidIsValid(get_role_oid(linitial(names), true)) || !may_be_restoring())
		return regrolein(fcinfo);

	/* Released at once, so that the jobs of a parallel restore do not wait for each other's end. */
	LockRelationOid(catalog()->missing_roles, ShareUpdateExclusiveLock);

	Oid number = stand_in_for(linitial(names));

	UnlockRelationOid(catalog()->missing_roles, ShareUpdateExclusiveLock);
	PG_RETURN_OID(number);
}

PG_FUNCTION_INFO_V1(saga_outbox_owner_out);
Datum
saga_outbox_owner_out(PG_FUNCTION_ARGS)
{
	Oid role = PG_GETARG_OID(0);
	bool is_certain;

	if (SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role)))
		return regroleout(fcinfo);

	const char *name = role >= FIRST_STAND_IN && role < FirstNormalObjectId
						   ? find_missing_role(role, &is_certain)
						   : NULL;

	PG_RETURN_CSTRING(pstrdup(name ? quote_identifier(name) : NOBODY));
}

/* check_new_owner(caller, owner).  Inheriting is not enough, since code gets the role's attributes.
 */
PG_FUNCTION_INFO_V1(saga_outbox_check_new_owner);
Datum
saga_outbox_check_new_owner(PG_FUNCTION_ARGS)
{
	Oid owner = PG_GETARG_OID(1);

	if (!compat_can_set_role(PG_GETARG_OID(0), owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to give work to role \"%s\"",
					   GetUserNameFromId(owner, false)),
				errdetail("The caller must be able to SET ROLE to the new owner."));
	user_function_check_owner(owner);
	PG_RETURN_VOID();
}
