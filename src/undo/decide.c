/*
 * The end of a global transaction in this database.
 *
 * Images are nearly in the order of their changes, but what a trigger does is recorded ahead of the
 * statement that fired it.  So a rollback puts off an image that does not fit yet.  Those that
 * never do are undone at the end by their net effect, which needs no order.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "undo/net_effect.h"
#include "undo/writer.h"
#include "util/arguments.h"
#include "util/ids.h"
#include "watch/text_style.h"

/* All of it is one query to the triggers, so foreign keys are checked when every row is back. */
typedef struct Rollback
{
	const pg_uuid_t *gid;
	const char *branch;
	EState *state;
	List *tables;
	List *writers; /* in step with the tables */
	List *put_off;
	MemoryContext one_try;
} Rollback;

/* DDL that would do this is refused, but a restore gets past that, and 0.1.0 allowed it. */
static void
refuse_lost_table(const Rollback *rollback)
{
	ereport(ERROR, errcode(ERRCODE_UNDO_CONFLICT),
			errmsg("a table that global transaction %s changed is gone", uuid_text(rollback->gid)),
			errdetail("It was dropped, or is no longer tracked. Nothing has been undone."),
			errhint("Put the rows back from saga_outbox.undo_log, and then call saga_resolve() or "
					"undo_forget()."));
}

static Writer *
writer_for(Rollback *rollback, Oid table)
{
	ListCell *cell;

	foreach(cell, rollback->tables)
		if (lfirst_oid(cell) == table)
			return list_nth(rollback->writers, foreach_current_index(cell));

	MemoryContext caller = MemoryContextSwitchTo(rollback->state->es_query_cxt);

	rollback->tables = lappend_oid(rollback->tables, table);
	rollback->writers = lappend(rollback->writers, writer_open(table, rollback->state));
	MemoryContextSwitchTo(caller);
	if (!llast(rollback->writers))
		refuse_lost_table(rollback);
	return llast(rollback->writers);
}

static Jsonb *
copy_of(Jsonb *json)
{
	return json ? DatumGetJsonbPCopy(JsonbPGetDatum(json)) : NULL;
}

static bool
try_to_revert(Rollback *rollback, const Image *image, bool insist)
{
	MemoryContext caller = MemoryContextSwitchTo(rollback->one_try);
	Writer *writer = image->before || image->after ? writer_for(rollback, image->table) : NULL;
	bool reverted = !writer || writer_revert(writer, image, insist);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(rollback->one_try);
	CHECK_FOR_INTERRUPTS();
	return reverted;
}

/* The last that was put off is usually the next to fit. */
static void
revert_or_put_off(const Image *image, void *arg)
{
	Rollback *rollback = arg;

	if (try_to_revert(rollback, image, false))
	{
		while (rollback->put_off != NIL && try_to_revert(rollback, llast(rollback->put_off), false))
			rollback->put_off = list_delete_last(rollback->put_off);
		return;
	}

	MemoryContext caller = MemoryContextSwitchTo(rollback->state->es_query_cxt);
	Image *copy = palloc(sizeof(Image));

	*copy =
		(Image){image->table, copy_of(image->key), copy_of(image->before), copy_of(image->after)};
	rollback->put_off = lappend(rollback->put_off, copy);
	MemoryContextSwitchTo(caller);
}

static void
refuse_foreign_change(const Rollback *rollback, const Image *image)
{
	ereport(ERROR, errcode(ERRCODE_UNDO_CONFLICT),
			errmsg("a row of table \"%s\" is not as global transaction %s left it",
				   get_rel_name(image->table), uuid_text(rollback->gid)),
			errdetail("It was changed by a session that passes the locks, such as a replica's or a "
					  "restore's. Nothing has been undone."),
			errhint("Compare the table with saga_outbox.undo_log."));
}

/* All new rows go before any old one comes back, so only others' rows can be in the way. */
static void
revert_all(void *arg)
{
	Rollback *rollback = arg;

	images_take(rollback->gid, rollback->branch, revert_or_put_off, rollback);

	MemoryContext caller = MemoryContextSwitchTo(rollback->state->es_query_cxt);
	List *rest = net_effect_of(rollback->put_off);

	MemoryContextSwitchTo(caller);
	for (int i = list_length(rest) - 1; i >= 0; i--)
		if (!try_to_revert(rollback, list_nth(rest, i), true))
			refuse_foreign_change(rollback, list_nth(rest, i));
}

void
undo_rollback(const pg_uuid_t *gid, const char *branch)
{
	Rollback rollback = {gid, branch, CreateExecutorState()};
	ListCell *cell;

	if (membership_close(gid, DECIDED_ROLLBACK))
		membership_unlock(gid);
	rollback.state->es_snapshot = GetActiveSnapshot();
	rollback.one_try =
		AllocSetContextCreate(rollback.state->es_query_cxt, "undo attempt", ALLOCSET_DEFAULT_SIZES);
	AfterTriggerBeginQuery();
	with_fixed_text_style(revert_all, &rollback);
	AfterTriggerEndQuery(rollback.state);

	ExecResetTupleTable(rollback.state->es_tupleTable, false);
	ExecCloseResultRelations(rollback.state);
	foreach(cell, rollback.writers)
		writer_close(lfirst(cell));
	FreeExecutorState(rollback.state);
}

void
undo_commit(const pg_uuid_t *gid)
{
	membership_close(gid, DECIDED_COMMIT);
	images_take(gid, NULL, NULL, NULL);
	membership_unlock(gid);
}

void
undo_forget(const pg_uuid_t *gid, const char *branch)
{
	membership_close(gid, DECIDED_NOTHING);
	images_take(gid, branch, NULL, NULL);
	membership_unlock(gid);
}

static const pg_uuid_t *
gid_argument(FunctionCallInfo fcinfo, const char *function)
{
	PreventCommandIfReadOnly(function);
	require_argument(fcinfo, 0, "gid");
	return PG_GETARG_UUID_P(0);
}

PG_FUNCTION_INFO_V1(saga_outbox_undo_commit);
Datum
saga_outbox_undo_commit(PG_FUNCTION_ARGS)
{
	undo_commit(gid_argument(fcinfo, "undo_commit()"));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(saga_outbox_undo_rollback);
Datum
saga_outbox_undo_rollback(PG_FUNCTION_ARGS)
{
	undo_rollback(gid_argument(fcinfo, "undo_rollback()"),
				  PG_ARGISNULL(1) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(saga_outbox_undo_forget);
Datum
saga_outbox_undo_forget(PG_FUNCTION_ARGS)
{
	undo_forget(gid_argument(fcinfo, "undo_forget()"), NULL);
	PG_RETURN_VOID();
}
