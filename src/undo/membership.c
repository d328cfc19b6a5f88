#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/catalog.h"
#include "storage/guarded_row.h"
#include "storage/locks.h"
#include "storage/query.h"
#include "storage/table.h"
#include "undo/membership.h"
#include "util/ids.h"
#include "util/settings.h"

/* The decision is a row of saga_outbox.barriers. */
#define BARRIER_BRANCH "saga_outbox.undo"

enum
{
	BARRIER_LAST_OP = 3,
	BARRIER_COLUMNS = 5,
};

static const char *const decision_ops[] = {NULL, "confirm", "compensation"};

static Membership joined;
static SubTransactionId joined_in; /* invalid if it has not joined */
static pg_uuid_t acting_for;
static bool is_acting;

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;
	joined_in = InvalidSubTransactionId;
	is_acting = false;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (id == joined_in && (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB))
		joined_in = event == SUBXACT_EVENT_COMMIT_SUB ? parent : InvalidSubTransactionId;
}

static void
follow_transactions(void)
{
	static bool following;

	if (following)
		return;
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	following = true;
}

static uint64
lock_id(const pg_uuid_t *gid)
{
	return hash_bytes_extended(gid->data, UUID_LEN, 0);
}

static LOCKTAG
tag_of(const pg_uuid_t *gid)
{
	return lock_tag(LOCK_SPACE_UNDO, lock_id(gid));
}

/* For assertions. */
bool
membership_is_locked(const pg_uuid_t *gid, LOCKMODE mode)
{
	return lock_is_held(LOCK_SPACE_UNDO, lock_id(gid), mode);
}

static GuardedRow
decision_row(const pg_uuid_t *gid)
{
	return (GuardedRow){catalog()->barriers,
						"barriers_pkey",
						{key_equal(1, F_TEXTEQ, CStringGetTextDatum(uuid_text(gid))),
						 key_equal(2, F_TEXTEQ, CStringGetTextDatum(BARRIER_BRANCH))},
						2};
}

static void
lock_gid(const pg_uuid_t *gid, LOCKMODE mode)
{
	GuardedRow row = decision_row(gid);

	guarded_row_lock(&row, tag_of(gid), mode, true);
}

static Decision
read_decision(const pg_uuid_t *gid)
{
	GuardedRow row = decision_row(gid);
	Datum values[BARRIER_COLUMNS];
	bool nulls[BARRIER_COLUMNS];

	Assert(membership_is_locked(gid, ShareLock) || membership_is_locked(gid, ExclusiveLock));
	if (!table_find_row(row.table, row.index, SnapshotSelf, row.keys, row.key_count, values, nulls,
						lengthof(values)))
		return DECIDED_NOTHING;
	return strcmp(TextDatumGetCString(values[BARRIER_LAST_OP]), decision_ops[DECIDED_COMMIT]) == 0
			   ? DECIDED_COMMIT
			   : DECIDED_ROLLBACK;
}

static void
refuse_after(const pg_uuid_t *gid, Decision decision)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("global transaction %s has been %s", uuid_text(gid),
				   decision == DECIDED_COMMIT ? "committed" : "rolled back"));
}

void
undo_join(const pg_uuid_t *gid, const char *branch)
{
	if (joined_in && !uuids_equal(gid, &joined.gid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this transaction has joined global transaction %s already",
					   uuid_text(&joined.gid)));
	follow_transactions();
	lock_gid(gid, ShareLock);

	Decision decision = read_decision(gid);

	if (decision != DECIDED_NOTHING)
		refuse_after(gid, decision);

	/* A step keeps its own name, by which it will be rolled back. */
	if (!joined_in || (branch && !membership_acts_for(gid)))
		joined =
			(Membership){*gid, branch ? MemoryContextStrdup(TopTransactionContext, branch) : NULL};
	if (!joined_in)
		joined_in = GetCurrentSubTransactionId();
}

void
undo_act_for(const pg_uuid_t *gid)
{
	follow_transactions();
	acting_for = *gid;
	is_acting = true;
}

const Membership *
membership_joined(void)
{
	return joined_in ? &joined : NULL;
}

/* A postgres sink uses the setting, which does no harm where the extension is missing. */
bool
membership_acts_for(const pg_uuid_t *gid)
{
	if (!(is_acting && uuids_equal(gid, &acting_for)) &&
		strcmp(setting_acting_for, uuid_text(gid)) != 0)
		return false;
	lock_gid(gid, ShareLock);
	return true;
}

/* To decide nothing only waits.  Returns whether it has written the decision. */
bool
membership_close(const pg_uuid_t *gid, Decision decision)
{
	lock_gid(gid, ExclusiveLock);
	if (joined_in && uuids_equal(gid, &joined.gid))
		joined_in = InvalidSubTransactionId;

	Decision earlier = read_decision(gid);

	if (decision == DECIDED_NOTHING || decision == earlier)
		return false;
	if (earlier != DECIDED_NOTHING)
		refuse_after(gid, earlier);
	table_write_row(catalog()->barriers, NULL,
					ARGUMENTS(argument(TimestampTzGetDatum(GetCurrentTimestamp())),
							  argument_text(uuid_text(gid)), argument_text(BARRIER_BRANCH),
							  argument_text(decision_ops[decision]), {.isnull = true}),
					BARRIER_COLUMNS);
	return true;
}

/* Others need not be kept out once the decision's row does that, or there is no image to undo. */
void
membership_unlock(const pg_uuid_t *gid)
{
	LOCKTAG tag = tag_of(gid);

	Assert(membership_is_locked(gid, ExclusiveLock));
	LockRelease(&tag, ExclusiveLock, false);
}
