/*
 * Sends each run of messages as the notifications of one transaction, so NOTIFY's cluster-wide lock
 * is taken once for all of them, and never by a producer.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "drivers/driver.h"
#include "drivers/notify.h"
#include "log/chunks.h"
#include "util/text.h"

/* async.c keeps its NOTIFY_PAYLOAD_MAX_LENGTH to itself. */
#define MAX_NOTIFICATION_SIZE (BLCKSZ - NAMEDATALEN - 128 - 1)

/* Another notifier holds the lock through its commit, which may be waiting for a standby. */
#define NOTIFY_LOCK_TIMEOUT "100ms"

typedef struct NotifyConfig
{
	char *channel;
	bool payload;
} NotifyConfig;

typedef struct Notifier
{
	const NotifyConfig *config;
	MemoryContext context;
	List *requests;
} Notifier;

static const Option notify_options[] = {
	{"channel", OPTION_TEXT, offsetof(NotifyConfig, channel), .required = true},
	{"payload", OPTION_BOOLEAN, offsetof(NotifyConfig, payload), "true"},
	{NULL},
};

void
notify_check_channel(const char *channel)
{
	text_check_label("option \"channel\"", channel, strlen(channel), NAMEDATALEN - 1);
}

static void
notify_validate(const void *config, const SinkFacts *sink)
{
	notify_check_channel(((const NotifyConfig *) config)->channel);
}

static void *
notify_open(const void *config, const SinkFacts *sink)
{
	Notifier *notifier = palloc(sizeof(Notifier));

	*notifier = (Notifier){config, CurrentMemoryContext};
	return notifier;
}

static void
notify_submit(void *connection, Request *request)
{
	Notifier *notifier = connection;
	MemoryContext caller = MemoryContextSwitchTo(notifier->context);

	notifier->requests = lappend(notifier->requests, request);
	MemoryContextSwitchTo(caller);
}

/* Leaves out the payload, and then the headers, if they do not fit. */
static void
notify_one(const NotifyConfig *config, const Request *request, StringInfo envelope)
{
	bool try_payload = config->payload && request->message->body_size < MAX_NOTIFICATION_SIZE;
	int parts = try_payload ? ENVELOPE_WHOLE : ENVELOPE_HEADERS;
	char cursor[CURSOR_TEXT_SIZE];

	cursor_to_text(request->cursor, cursor);

	char *extra = psprintf(", \"cursor\": \"%s\"%s", cursor,
						   request->out_of_turn ? ", \"replayed\": true" : "");

	for (;;)
	{
		resetStringInfo(envelope);
		message_write_envelope(request->message, parts, extra, envelope);

		char *notification = text_from_utf8(envelope->data);

		if (parts == 0 || strlen(notification) <= MAX_NOTIFICATION_SIZE)
		{
			Async_Notify(config->channel, notification);
			return;
		}
		parts = parts == ENVELOPE_WHOLE ? ENVELOPE_HEADERS : 0;
	}
}

static void
notify_all(void *arg)
{
	const Notifier *notifier = arg;
	StringInfoData envelope;
	ListCell *cell;

	initStringInfo(&envelope);
	foreach(cell, notifier->requests)
		notify_one(notifier->config, lfirst(cell), &envelope);
}

int
notify_in_transaction(void (*function)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile int error_code = 0;

	PG_TRY();
	{
		StartTransactionCommand();
		set_config_option("lock_timeout", NOTIFY_LOCK_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE,
						  GUC_ACTION_LOCAL, true, 0, false);
		function(arg);
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		error_code = geterrcode();
		FlushErrorState();
		AbortCurrentTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return error_code;
}

static void
notify_flush(void *connection)
{
	Notifier *notifier = connection;
	int error_code = notify_in_transaction(notify_all, notifier);
	Report report = {error_code == 0 ? OUTCOME_DELIVERED : OUTCOME_UNREACHABLE, .no_effect = true};
	int count = list_length(notifier->requests);

	if (error_code == ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		report.error = "the NOTIFY queue is full, because a listener is not reading";
	else if (error_code == ERRCODE_LOCK_NOT_AVAILABLE)
		report.error = "another transaction is holding the NOTIFY lock";
	else if (error_code != 0)
		report.error = psprintf("NOTIFY failed with SQLSTATE %s", unpack_sql_state(error_code));

	for (int i = 0; i < count; i++)
	{
		Request *request = list_nth(notifier->requests, error_code == 0 ? i : count - 1 - i);

		request->finish(request, &report);
	}
	list_free(notifier->requests);
	notifier->requests = NIL;
}

static void
notify_close(void *connection)
{
	/* It holds nothing but memory. */
}

const Driver notify_driver = {
	.kind = "notify",
	.options = notify_options,
	.config_size = sizeof(NotifyConfig),
	.default_concurrency = 512,
	.leader_only = true,
	.ordered = true,
	.validate = notify_validate,
	.open = notify_open,
	.submit = notify_submit,
	.flush = notify_flush,
	.close = notify_close,
};
