#include "postgres.h"

#include "utils/array.h"
#include "utils/snapmgr.h"

#include "delivery/alarms.h"
#include "delivery/alerts.h"
#include "delivery/attempts.h"
#include "delivery/calls.h"
#include "delivery/feed.h"
#include "delivery/progress.h"
#include "delivery/status.h"
#include "log/chunks.h"
#include "shared/registry.h"
#include "shared/sent_marks.h"
#include "util/fault.h"

#define SAVE_INTERVAL MILLISECONDS(100)
#define SAVE_INTERVAL_PER_SINK MILLISECONDS(1)

/* Answers to calls that were sent together are best handed on together. */
#define ANSWER_PATIENCE MILLISECONDS(2)

/* Having passed over unwanted messages is worth saving only now and then. */
#define IDLE_SAVE_FACTOR 10

/* Removing more at once would take so long that a SQL sink's executors run out of jobs. */
#define RECEIPTS_PER_SAVE 1000

#define MISCONFIGURED "misconfigured"

static const char *const state_names[] = {
	[BREAKER_CLOSED] = "active",
	[BREAKER_FAILING] = "down",
	[BREAKER_UNREACHABLE] = "down",
	[BREAKER_THROTTLED] = "throttled",
};

/* From the latest query's result. */
static void
restore_share(Sink *sink, int first_column)
{
	Share *share = &sink->share;
	NullableDatum ahead = query_value(0, first_column + 2);
	size_t size = LANE_COUNT * sizeof(int64);

	share->among = DatumGetInt32(query_datum(0, first_column));
	share->lanes = DatumGetUInt64(query_datum(0, first_column + 1));

	int64 marked = sent_marks_take(sink->id, share->lanes);

	share->inherited_through =
		marked != NO_SENT_MARK ? marked : registry_followers().inherited_through;
	share->taken_up = true;
	if (!ahead.isnull)
		share->ahead = memcpy(MemoryContextAlloc(sink->context, size),
							  ARR_DATA_PTR(DatumGetArrayTypeP(ahead.value)), size);
}

/* Returns the positions that were in the window. */
Spans
progress_load(Sink *sink)
{
	static Statement query = {
		"SELECT ordinal, unsettled, delivered, state, retry_at, last_error, last_error_at,"
		" down_alerted, backlog_alerted,"
		" (SELECT count(*)::integer FROM saga_outbox.progress WHERE sink_id = $1), lanes, ahead,"
		" saga_outbox.kind_of(last_error, error_kind)"
		" FROM saga_outbox.progress WHERE sink_id = $1 AND dispatcher = $2",
		{INT4OID, INT4OID}};

	if (query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id)),
									argument(Int32GetDatum(registry_own_number())))) != 1)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("sink \"%s\" has no row in saga_outbox.progress", sink->name));

	const char *state = query_text(0, 3);
	bool misconfigured = strcmp(state, MISCONFIGURED) == 0;

	sink->progress.saved_ordinal = DatumGetInt64(query_datum(0, 0));
	feed_start_after(sink,
					 Max(sink->progress.saved_ordinal, chunks_retained_after(GetActiveSnapshot())));
	status_restore(sink, misconfigured, DatumGetInt64(query_datum(0, 2)), query_text(0, 5),
				   query_text(0, 12), DatumGetTimestampTz(query_datum(0, 6)));
	alarms_restore(sink, DatumGetBool(query_datum(0, 7)), DatumGetBool(query_datum(0, 8)));
	restore_share(sink, 9);
	if (strcmp(state, state_names[BREAKER_THROTTLED]) == 0)
		breaker_restore(&sink->breaker, BREAKER_THROTTLED, clock_now(),
						clock_from_wall(DatumGetTimestampTz(query_datum(0, 4))));
	else if (strcmp(state, state_names[BREAKER_UNREACHABLE]) == 0)
		breaker_restore(&sink->breaker, BREAKER_UNREACHABLE, clock_now(), 0);
	return spans_from_datum(query_datum(0, 1));
}

/* For when nothing more will be sent from this share. */
void
progress_leave_mark(Sink *sink)
{
	if (sink->share.taken_up)
		sent_marks_leave(sink->id, sink->share.lanes,
						 Max(sink->share.inherited_through, sink->sent_through));
	sink->share.taken_up = false;
}

void
progress_note_receipt(Sink *sink, const pg_uuid_t *id)
{
	MemoryContext caller = MemoryContextSwitchTo(sink->context);

	sink->progress.receipts =
		lappend(sink->progress.receipts, memcpy(palloc(UUID_LEN), id, UUID_LEN));
	MemoryContextSwitchTo(caller);
}

/* A worker may have replied to the job under an earlier dispatcher, and so have left a receipt. */
void
progress_note_unsent_call(Sink *sink, const Message *message)
{
	calls_note_unsent(sink, message);
	if (sink_has_consumers(sink))
		progress_note_receipt(sink, &message->id);
}

/* A receipt keeps a message from being run again only until progress does. */
static void
remove_receipts(Sink *sink)
{
	static Statement query = {
		"DELETE FROM saga_outbox.receipts WHERE id = ANY ($1) AND sink_id = $2",
		{UUIDARRAYOID, INT4OID}};
	ArrayBuildState *ids = NULL;
	ListCell *cell;

	foreach(cell, sink->progress.receipts)
		ids = accumArrayResult(ids, PointerGetDatum(lfirst(cell)), false, UUIDOID,
							   CurrentMemoryContext);
	if (ids)
	{
		query_run(&query, ARGUMENTS(argument(makeArrayResult(ids, CurrentMemoryContext)),
									argument(Int32GetDatum(sink->id))));
		FAULT_POINT("receipts_removed %s", sink->name);
	}
	list_free_deep(sink->progress.receipts);
	sink->progress.receipts = NIL;
}

/* The window's untouched end is left out, so it need not be listed as unsettled. */
static int64
ordinal_to_save(const Sink *sink)
{
	int64 touched = Max(sink->window.last_removed, sink->progress.saved_ordinal);
	dlist_iter each;

	dlist_foreach(each, unconstify(dlist_head *, &sink->window.from_log))
	{
		int64 ordinal = dlist_container(Delivery, member, each.cur)->ordinal - 1;

		if (ordinal >= touched)
			return ordinal;
	}
	return sink->reader.ordinal;
}

Instant
progress_wanted_at(const Sink *sink)
{
	Duration interval = Max(SAVE_INTERVAL, list_length(all_sinks) * SAVE_INTERVAL_PER_SINK);

	if (sink->locked)
		return NEVER;
	if (sink->status.throttle_unsaved || attempts_are_piling_up(sink) ||
		list_length(sink->progress.receipts) >= RECEIPTS_PER_SAVE)
		return 0;
	if (sink->calls.answers != NIL)
		return window_is_empty(&sink->window) ? 0 : sink->calls.first_answer_at + ANSWER_PATIENCE;
	if (sink->status.changed)
		return sink->progress.saved_at + interval;
	if (sink->reader.ordinal > sink->progress.read_when_saved)
		return sink->progress.saved_at + interval * IDLE_SAVE_FACTOR;
	return NEVER;
}

static Datum
unsettled_through(Sink *sink, int64 ordinal)
{
	Spans positions;
	dlist_iter each;

	spans_init(&positions);
	dlist_foreach(each, &sink->window.from_log)
	{
		const Delivery *delivery = dlist_container(Delivery, member, each.cur);
		int64 position = log_id_position(&delivery->message->log_id);

		if (delivery->ordinal > ordinal)
			break;
		spans_add(&positions, position, position + 1);
	}
	spans_sort(&positions);
	return spans_to_datum(&positions);
}

#define UPDATE_PROGRESS                                                                              \
	"UPDATE saga_outbox.progress SET ordinal = $2, unsettled = $3, delivered = $4, state = $5,"      \
	" retry_at = $6, last_error = $7, last_error_at = $8, down_alerted = $9, backlog_alerted = $10," \
	" error_kind = $13, ahead = CASE WHEN $2 < ANY (ahead) THEN ahead END"
#define PROGRESS_TYPES                                                                             \
	{                                                                                              \
		INT4OID, INT8OID, INT8MULTIRANGEOID, INT8OID, TEXTOID, TIMESTAMPTZOID, TEXTOID,            \
			TIMESTAMPTZOID, BOOLOID, BOOLOID, INT4OID, TIDOID, TEXTOID                             \
	}

/* Under an old snapshot the index leads through every version of the row, so try its address. */
static void
update_row(Sink *sink, const NullableDatum *arguments)
{
	static Statement by_address = {
		UPDATE_PROGRESS
		" WHERE ctid = $12 AND sink_id + 0 = $1 AND dispatcher + 0 = $11 RETURNING ctid",
		PROGRESS_TYPES};
	static Statement by_key = {
		UPDATE_PROGRESS " WHERE sink_id = $1 AND dispatcher = $11 RETURNING ctid", PROGRESS_TYPES};

	if ((ItemPointerIsValid(&sink->progress.row) && query_run(&by_address, arguments) == 1) ||
		query_run(&by_key, arguments) == 1)
		sink->progress.row = *(ItemPointer) DatumGetPointer(query_datum(0, 0));
}

/* If the row is locked, another share is doing the same. */
static void
save_pause(Sink *sink)
{
	static Statement query = {
		"UPDATE saga_outbox.sink_definitions SET paused = true WHERE id = ("
		"SELECT id FROM saga_outbox.sink_definitions WHERE id = $1 AND NOT paused"
		" FOR NO KEY UPDATE SKIP LOCKED)",
		{INT4OID}};

	if (query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id)))) == 0)
		return;
	alert_raise(sink, "sink_paused", "paused, because the receiver says that it is gone", "");
	if (sink->share.among > 1)
		sink_request(sink->id);
}

/* The verdicts must be recorded first, since the messages that they park count as settled here. */
void
progress_save(Sink *sink, Instant now)
{
	Progress *progress = &sink->progress;
	const SinkStatus *status = &sink->status;
	NullableDatum id = argument(Int32GetDatum(sink->id));
	int64 ordinal = ordinal_to_save(sink);
	bool no_error = !status->last_error[0];
	bool closed = sink->breaker.state == BREAKER_CLOSED;
	const char *state =
		sink->status.misconfigured ? MISCONFIGURED : state_names[sink->breaker.state];
	TimestampTz retry_at = clock_to_wall(Max(sink->breaker.next_probe_at, now));

	Assert(sink->parking.verdicts == NIL && sink_lock_is_held(sink->id));
	if (status->changed || ordinal > progress->saved_ordinal)
		update_row(sink, ARGUMENTS(id, argument(Int64GetDatum(ordinal)),
								   argument(unsettled_through(sink, ordinal)),
								   argument(Int64GetDatum(status->delivered)), argument_text(state),
								   {TimestampTzGetDatum(retry_at), closed},
								   argument_text(no_error ? NULL : status->last_error),
								   {TimestampTzGetDatum(status->last_error_at), no_error},
								   argument(BoolGetDatum(sink->alarms.down == ALARM_RAISED)),
								   argument(BoolGetDatum(sink->alarms.old_backlog == ALARM_RAISED)),
								   argument(Int32GetDatum(registry_own_number())),
								   argument(PointerGetDatum(&progress->row)),
								   argument_text(no_error ? NULL : status->error_kind)));
	FAULT_POINT("cursor_saved %s", sink->name);
	remove_receipts(sink);
	attempts_save(sink);
	calls_hand_on_answers(sink);
	if (sink->status.pause_unsaved)
		save_pause(sink);
	if (sink->status.throttle_unsaved)
		sink_request(sink->id); /* the other shares reload the sink, and read our retry_at */
	progress->saved_ordinal = ordinal;
	progress->read_when_saved = sink->reader.ordinal;
	progress->saved_at = now;
	status_note_saved(sink);
}
