#include "postgres.h"

#include "utils/json.h"
#include "utils/memutils.h"

#include "delivery/alerts.h"
#include "delivery/feed.h"
#include "log/enqueue.h"
#include "log/fence.h"
#include "shared/registry.h"
#include "storage/locks.h"
#include "util/settings.h"
#include "util/text.h"

/* A blip is no news. */
#define DOWN_BEFORE_ALERT SECONDS(2)

/* A flood of dead letters is reported as a count. */
#define DEAD_LETTER_BURST 20
#define DEAD_LETTER_INTERVAL SECONDS(3)

typedef struct Alert
{
	const char *kind;
	char payload[FLEXIBLE_ARRAY_MEMBER];
} Alert;

static List *waiting;

void
alerts_init(Sink *sink)
{
	sink->alerts.dead_letters = (TokenBucket){DEAD_LETTER_INTERVAL, DEAD_LETTER_BURST};
}

/* "members" is JSON text that follows a comma, or is empty. */
static void
raise_alert(Sink *sink, const char *kind, const char *summary, const char *members)
{
	const char *error = sink->progress.error_kind;
	StringInfoData json;

	ereport(LOG, errmsg("saga_outbox sink \"%s\": %s", sink->name, summary),
			*error ? errdetail("Last error: %s", error) : 0);
	initStringInfo(&json);
	appendStringInfoString(&json, "{\"sink\": ");
	escape_json(&json, sink->name);
	appendStringInfo(&json, ", \"summary\": \"%s\"%s", summary, members);
	if (*error)
	{
		appendStringInfoString(&json, ", \"last_error\": ");
		escape_json(&json, error);
	}
	appendStringInfoChar(&json, '}');

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Alert *alert = palloc(sizeof(Alert) + json.len + 1);

	alert->kind = kind;
	memcpy(alert->payload, json.data, json.len + 1);
	waiting = lappend(waiting, alert);
	MemoryContextSwitchTo(caller);
	sink->progress.changed = true;
}

static bool
may_report_dead_letters(Sink *sink, Instant now)
{
	if (bucket_ready_at(&sink->alerts.dead_letters) > now)
		return false;
	bucket_take(&sink->alerts.dead_letters, now);
	return true;
}

void
alert_dead_letter(Sink *sink, const Message *message, Instant now)
{
	char id[UUID_TEXT_SIZE];

	/* An alert about an alert would go the same way, for ever. */
	if (topic_is_reserved(message->topic))
		return;
	if (sink->alerts.unreported_dead_letters > 0 || !may_report_dead_letters(sink, now))
	{
		sink->alerts.unreported_dead_letters++;
		return;
	}
	uuid_to_text(&message->id, id);
	raise_alert(sink, "dead_letter", psprintf("message %s is a dead letter", id),
				psprintf(", \"id\": \"%s\", \"count\": 1", id));
}

void
alert_sink_paused(Sink *sink)
{
	raise_alert(sink, "sink_paused", "paused, because the receiver says that it is gone", "");
}

void
alert_messages_missing(Sink *sink)
{
	raise_alert(sink, "messages_missing",
				"messages are missing from the log; see saga_outbox.health", "");
}

static void
check_age(Sink *sink, TimestampTz waiting_since)
{
	if (sink->alerts.old_backlog == ALARM_QUIET &&
		waiting_since <= GetCurrentTimestamp() - setting_backlog_alert_after)
		sink->alerts.old_backlog = ALARM_DUE;
}

/* A parked message is seen only when it is tried, so its age is checked here. */
void
alerts_after_failure(Sink *sink, const Message *message, Instant now)
{
	if (breaker_is_down(&sink->breaker) && sink->alerts.down == ALARM_QUIET &&
		now >= sink->breaker.opened_at + DOWN_BEFORE_ALERT)
		sink->alerts.down = ALARM_DUE;
	check_age(sink, log_id_time(&message->log_id));
}

/* What waits behind a dead letter is never tried, so the table is asked when it might be old. */
static void
check_blocked_age(Sink *sink)
{
	static Statement query = {
		"SELECT min(coalesce(deliver_at, enqueued_at)) FROM saga_outbox.parked"
		" WHERE sink_id = $1 AND holds AND status = 'blocked'",
		{INT4OID}};

	if (sink->alerts.old_backlog != ALARM_QUIET ||
		sink->parking.oldest_blocked > GetCurrentTimestamp() - setting_backlog_alert_after)
		return;
	query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id))));
	sink->parking.oldest_blocked =
		query_value(0, 0).isnull ? NEVER : DatumGetTimestampTz(query_datum(0, 0));
	check_age(sink, sink->parking.oldest_blocked);
}

/* With nothing to probe with, a share would say "down" long after the others know better. */
static void
forget_outage_if_idle(Sink *sink)
{
	if (sink->share.among == 1 || !breaker_is_down(&sink->breaker) || sink_is_stopped(sink) ||
		!window_is_empty(&sink->window) || sink->parking.due_at != NEVER || feed_is_wanted(sink))
		return;
	sink->breaker = (Breaker){.max_pause = sink->breaker.max_pause};
	sink->alerts.down = ALARM_QUIET;
	sink->progress.changed = true;
}

/* Those that came too fast to be reported one by one. */
void
alerts_report_dead_letters(Sink *sink)
{
	long long dead = sink->alerts.unreported_dead_letters;

	if (dead > 0)
		raise_alert(sink, "dead_letter", psprintf("%lld more messages are dead letters", dead),
					psprintf(", \"count\": %lld", dead));
	sink->alerts.unreported_dead_letters = 0;
}

/* Runs in a round, after the sink's verdicts have been recorded. */
void
alerts_review(Sink *sink, Instant now)
{
	if (sink->alerts.unreported_dead_letters > 0 && may_report_dead_letters(sink, now))
		alerts_report_dead_letters(sink);
	if (sink->parking.any_rows)
		check_blocked_age(sink);
	if (sink->window.log_count > 0)
		check_age(
			sink,
			log_id_time(
				&dlist_head_element(Delivery, member, &sink->window.from_log)->message->log_id));
	else if (sink->reader.stopped_by != NEVER)
		check_age(sink, sink->reader.stopped_by);
	else if (sink->alerts.old_backlog != ALARM_QUIET && !sink->parking.any_rows &&
			 sink->reader.ordinal >= fence_sendable())
	{
		sink->alerts.old_backlog = ALARM_QUIET;
		sink->progress.changed = true;
	}
	forget_outage_if_idle(sink);
}

static bool
any_alarm_is_due(const Sink *sink)
{
	return sink->alerts.down == ALARM_DUE || sink->alerts.old_backlog == ALARM_DUE;
}

static void
sound(Sink *sink, Alarm *alarm, bool sounded_by_another, const char *kind, const char *summary)
{
	if (*alarm != ALARM_DUE)
		return;
	*alarm = ALARM_RAISED;
	if (!sounded_by_another)
		raise_alert(sink, kind, summary, "");
}

/* Shares of a sink notice the same things at the same time, so they take turns, and one speaks. */
void
alerts_sound_alarms(Sink *sink)
{
	static Statement query = {"SELECT bool_or(down_alerted), bool_or(backlog_alerted)"
							  " FROM saga_outbox.progress WHERE sink_id = $1 AND dispatcher <> $2",
							  {INT4OID, INT4OID}};

	if (!any_alarm_is_due(sink) ||
		(sink->share.among > 1 && !lock_acquire(LOCK_SPACE_ALERT, sink->id, ExclusiveLock, false)))
		return;
	query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id)),
								argument(Int32GetDatum(registry_own_number()))));

	bool down = !query_value(0, 0).isnull && DatumGetBool(query_datum(0, 0));
	bool old_backlog = !query_value(0, 1).isnull && DatumGetBool(query_datum(0, 1));

	sound(sink, &sink->alerts.down, down, "sink_down", "the receiver is down; messages are kept");
	sound(sink, &sink->alerts.old_backlog, old_backlog, "old_backlog",
		  "a message has waited longer than saga_outbox.backlog_alert_after");
	sink->progress.changed = sink->progress.must_save = true;
}

bool
alerts_are_waiting(const Sink *sink)
{
	return waiting != NIL || (any_alarm_is_due(sink) && !sink->locked);
}

void
alerts_enqueue(void)
{
	ListCell *cell;

	foreach(cell, waiting)
	{
		const Alert *alert = lfirst(cell);
		Datum payload = DirectFunctionCall1(jsonb_in, CStringGetDatum(alert->payload));

		enqueue_own(psprintf(ALERT_TOPIC_PREFIX "%s", alert->kind), NULL, NULL,
					DatumGetJsonbP(payload), NEVER);
	}
	list_free_deep(waiting);
	waiting = NIL;
}
