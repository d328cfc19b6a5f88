/*
 * The trigger behind outbox_capture().  Its arguments are the topic, then any chosen columns.
 *
 * Row triggers fire when their statement ends.  By then a trigger or function that the statement
 * ran may have changed the same row again, in a command of its own that has been captured already.
 * So a change that is captured after a later command's is followed by the row as it now is, if that
 * differs.  A key's last message is then always its row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_subscription_rel.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/snapmgr.h"

#include "capture/all_rows.h"
#include "log/enqueue.h"
#include "storage/catalog.h"
#include "watch/partitions.h"
#include "watch/shape.h"
#include "watch/text_style.h"

typedef struct Change
{
	Capture *capture;
	const TriggerData *trigger;
	bool is_late; /* a later command's change has been captured before it */
} Change;

static CaptureSource
source_of(const Trigger *trigger, Oid origin)
{
	List *arguments = NIL;

	for (int i = 0; i < trigger->tgnargs; i++)
		arguments = lappend(arguments, trigger->tgargs[i]);
	return capture_source(origin, arguments);
}

static Capture *
prepare_capture(const TriggerData *trigger, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Relation table = trigger->tg_relation;
	CaptureSource source = source_of(trigger->tg_trigger,
									 partitions_trigger_origin(table, trigger->tg_trigger->tgname));
	List *key = partitions_primary_key(table);

	if (key == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("captured table \"%s\" has no primary key", RelationGetRelationName(table)),
				errhint("Add one, or call outbox_uncapture()."));

	Capture *capture = capture_prepare(&source, table, key);

	MemoryContextSwitchTo(caller);
	return capture;
}

/* Invalid if the table's access method does not say. */
static CommandId
command_of(const TriggerData *trigger)
{
	HeapTupleHeader row = TRIGGER_FIRED_BY_UPDATE(trigger->tg_event)
							  ? trigger->tg_newtuple->t_data
							  : trigger->tg_trigtuple->t_data;

	if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
		return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(row))
				   ? HeapTupleHeaderGetCmax(row)
				   : InvalidCommandId;
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row))
			   ? HeapTupleHeaderGetCmin(row)
			   : InvalidCommandId;
}

/* It goes by all tables together.  To be wrongly taken for late costs a change only a look-up. */
static bool
note_command(CommandId command)
{
	static FullTransactionId transaction;
	static CommandId latest;

	if (command == InvalidCommandId)
		return true;
	if (!FullTransactionIdEquals(transaction, GetTopFullTransactionId()))
	{
		transaction = GetTopFullTransactionId();
		latest = FirstCommandId;
	}
	latest = Max(latest, command);
	return command < latest;
}

/* No other transaction can have changed the key since this one did.  "Sent" is NULL for a delete.
 */
static void
restate_if_stale(const Change *change, TupleTableSlot *row, const char *key, const RowJson *sent)
{
	Capture *capture = change->capture;
	TupleTableSlot *found = table_slot_create(change->trigger->tg_relation, NULL);

	if (partitions_find_by_key(change->trigger->tg_relation, row, found) &&
		strcmp(capture_key(capture, found), key) == 0)
	{
		bool same_version = sent && ItemPointerEquals(&found->tts_tid, &row->tts_tid);
		RowJson now = same_version ? *sent : row_json_of(&capture->shown, found);

		if (!sent || (!same_version && !row_json_equal(&now, sent)))
			capture_send(capture, key, sent ? &now : NULL, &now, "trigger");
	}
	else if (sent)
		capture_send(capture, key, sent, NULL, "trigger");
	ExecDropSingleTupleTableSlot(found);
}

static void
send_change(const Change *change, TupleTableSlot *row, const char *key, const RowJson *before,
			const RowJson *after)
{
	capture_send(change->capture, key, before, after, NULL);
	if (change->is_late)
		restate_if_stale(change, row, key, after);
}

/* Each key's messages must tell its whole story, so a row that changes key leaves and arrives. */
static void
capture_update(const Change *change, TupleTableSlot *old, TupleTableSlot *new)
{
	Capture *capture = change->capture;
	const char *old_key = capture_key(capture, old);
	const char *new_key = capture_key(capture, new);
	RowJson before = row_json_of(&capture->shown, old);
	RowJson after = row_json_of(&capture->shown, new);
	bool chosen_columns = change->trigger->tg_trigger->tgnargs > 1;

	if (strcmp(old_key, new_key) != 0)
	{
		send_change(change, old, old_key, &before, NULL);
		send_change(change, new, new_key, NULL, &after);
	}
	else if (!chosen_columns || !row_json_equal(&before, &after))
		send_change(change, new, new_key, &before, &after);
}

static void
capture_row(void *arg)
{
	const Change *change = arg;
	TupleTableSlot *row = change->trigger->tg_trigslot;
	bool inserted = TRIGGER_FIRED_BY_INSERT(change->trigger->tg_event);

	if (TRIGGER_FIRED_BY_UPDATE(change->trigger->tg_event))
	{
		capture_update(change, row, change->trigger->tg_newslot);
		return;
	}

	RowJson json = row_json_of(&change->capture->shown, row);

	send_change(change, row, capture_key(change->capture, row), inserted ? NULL : &json,
				inserted ? &json : NULL);
}

/*
 * A parent's trigger speaks for its partitions.  Consumers cannot tell which rows a partition had,
 * so those are sent as deleted: a partition's trigger fires beforehand.  Any rows that are there
 * afterwards have been inserted by other triggers, and must outlast the message.
 */
static void
capture_truncate(const TriggerData *trigger)
{
	Oid table = RelationGetRelid(trigger->tg_relation);
	Oid origin = partitions_truncate_origin(trigger->tg_relation, trigger->tg_trigger->tgname);

	if (!OidIsValid(origin) || partitions_truncated_with_parent(trigger->tg_relation, origin))
		return;

	const Watch *rows =
		shape_watch(shape_read(table, NULL), partitions_row_trigger(trigger->tg_trigger->tgname));

	if (!rows || rows->kind != WATCH_CAPTURE)
		return;

	CaptureSource source = capture_source(origin, rows->arguments);

	if (table != origin && TRIGGER_FIRED_BEFORE(trigger->tg_event))
		capture_send_rows(&source, table, ROW_DELETED, "truncate");
	capture_send_truncate(source.topic, capture_table_name(origin),
						  table == origin ? NULL : capture_table_name(table), NULL);
	if (TRIGGER_FIRED_AFTER(trigger->tg_event))
		capture_send_rows(&source, table, ROW_INSERTED, "trigger");
}

/* A dump, or a subscription that includes our log, brings the messages along with the rows. */
static bool
messages_come_along(void)
{
	return SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA &&
		   (partitions_session_is_restoring() ||
			shape_catalog_rows(SubscriptionRelRelationId, SubscriptionRelSrrelidSrsubidIndexId,
							   Anum_pg_subscription_rel_srrelid, catalog()->segments[0],
							   NULL) != NIL);
}

static bool
is_our_kind_of_call(FunctionCallInfo fcinfo)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	return CALLED_AS_TRIGGER(fcinfo) && trigger->tg_trigger->tgnargs > 0 &&
		   (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) ||
			(TRIGGER_FIRED_AFTER(trigger->tg_event) && TRIGGER_FIRED_FOR_ROW(trigger->tg_event)));
}

PG_FUNCTION_INFO_V1(saga_outbox_capture_change);
Datum
saga_outbox_capture_change(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!is_our_kind_of_call(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is for the triggers that outbox_capture() creates"));
	if (messages_come_along())
		return PointerGetDatum(NULL);
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		capture_truncate(trigger);
	else if (!partitions_is_being_restored(trigger))
	{
		if (!fcinfo->flinfo->fn_extra)
			fcinfo->flinfo->fn_extra = prepare_capture(trigger, fcinfo->flinfo->fn_mcxt);
		with_fixed_text_style(capture_row, &(Change){fcinfo->flinfo->fn_extra, trigger,
													 note_command(command_of(trigger))});
	}
	return PointerGetDatum(NULL);
}

/* check_topic(topic) */
PG_FUNCTION_INFO_V1(saga_outbox_check_topic);
Datum
saga_outbox_check_topic(PG_FUNCTION_ARGS)
{
	(void) enqueue_check_topic(PG_GETARG_DATUM(0));
	PG_RETURN_VOID();
}
