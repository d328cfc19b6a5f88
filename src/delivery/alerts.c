#include "postgres.h"

#include "utils/json.h"
#include "utils/memutils.h"

#include "delivery/alerts.h"
#include "delivery/status.h"
#include "log/enqueue.h"
#include "util/text.h"

/* A flood of dead letters is reported as a count. */
#define DEAD_LETTER_BURST 20
#define DEAD_LETTER_INTERVAL SECONDS(3)

typedef struct Alert
{
	const char *kind;
	char payload[FLEXIBLE_ARRAY_MEMBER];
} Alert;

static List *waiting;

/* "members" is JSON text that follows a comma, or is empty. */
void
alert_raise(Sink *sink, const char *kind, const char *summary, const char *members)
{
	const char *error = sink->status.error_kind;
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
	status_note_change(sink);
}

static bool
may_report_dead_letters(Sink *sink, Instant now)
{
	TokenBucket *rate = &sink->dead_letters.rate;

	if (rate->burst == 0)
		*rate = (TokenBucket){DEAD_LETTER_INTERVAL, DEAD_LETTER_BURST};
	if (bucket_ready_at(rate) > now)
		return false;
	bucket_take(rate, now);
	return true;
}

void
alert_dead_letter(Sink *sink, const Message *message, Instant now)
{
	char id[UUID_TEXT_SIZE];

	/* An alert about an alert would go the same way, for ever. */
	if (topic_is_reserved(message->topic))
		return;
	if (sink->dead_letters.unreported > 0 || !may_report_dead_letters(sink, now))
	{
		sink->dead_letters.unreported++;
		return;
	}
	uuid_to_text(&message->id, id);
	alert_raise(sink, "dead_letter", psprintf("message %s is a dead letter", id),
				psprintf(", \"id\": \"%s\", \"count\": 1", id));
}

/* Reports those that came too fast to be reported one by one. */
void
alerts_report_dead_letters(Sink *sink, bool at_once, Instant now)
{
	long long dead = sink->dead_letters.unreported;

	if (dead == 0 || !(at_once || may_report_dead_letters(sink, now)))
		return;
	alert_raise(sink, "dead_letter", psprintf("%lld more messages are dead letters", dead),
				psprintf(", \"count\": %lld", dead));
	sink->dead_letters.unreported = 0;
}

bool
alerts_are_waiting(void)
{
	return waiting != NIL;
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
