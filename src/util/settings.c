#include "postgres.h"

#include "utils/guc.h"

#include "util/address.h"
#include "util/duration.h"
#include "util/settings.h"

Duration setting_retention;
Duration setting_backlog_alert_after;
Duration setting_idempotency_retention;
int setting_max_payload_size;
int setting_dispatchers;
int setting_max_executors;
char *setting_allowed_hosts;
char *setting_acting_for;

/* Durations are strings, so that "7 days" works as it does in options. */
static char *retention_text;
static char *backlog_alert_after_text;
static char *idempotency_retention_text;

static bool
check_duration(char **value, void **extra, GucSource source)
{
	Duration duration;
	const char *problem = duration_parse(*value, &duration);

	if (problem)
		GUC_check_errdetail("%s", problem);
	return problem == NULL;
}

static void
assign_retention(const char *value, void *extra)
{
	(void) duration_parse(value, &setting_retention);
}

static void
assign_backlog_alert_after(const char *value, void *extra)
{
	(void) duration_parse(value, &setting_backlog_alert_after);
}

static bool
check_optional_duration(char **value, void **extra, GucSource source)
{
	return !**value || check_duration(value, extra, source);
}

static void
assign_idempotency_retention(const char *value, void *extra)
{
	if (duration_parse(value, &setting_idempotency_retention))
		setting_idempotency_retention = NEVER;
}

static bool
check_allowed_hosts(char **value, void **extra, GucSource source)
{
	GUC_check_errdetail("List names such as *.example.com, addresses, and networks such as "
						"10.0.0.0/8, with commas between them and no scheme or port.");
	return address_list_is_valid(*value);
}

void
settings_define(void)
{
	DefineCustomStringVariable(
		"saga_outbox.retention", "How long delivered messages and ended sagas are kept.", NULL,
		&retention_text, "7 days", PGC_SUSET, 0, check_duration, assign_retention, NULL);
	DefineCustomStringVariable("saga_outbox.backlog_alert_after",
							   "Age at which an undelivered message raises an alert.", NULL,
							   &backlog_alert_after_text, "15 min", PGC_SUSET, 0, check_duration,
							   assign_backlog_alert_after, NULL);
	DefineCustomIntVariable("saga_outbox.max_payload_size", "Largest payload that can be enqueued.",
							NULL, &setting_max_payload_size, 16 * 1024 * 1024, 1, 256 * 1024 * 1024,
							PGC_SUSET, GUC_UNIT_BYTE, NULL, NULL, NULL);
	DefineCustomStringVariable("saga_outbox.idempotency_retention",
							   "How long inbox claims, barriers and saga keys are kept.",
							   "Empty means for ever.", &idempotency_retention_text, "", PGC_SUSET,
							   0, check_optional_duration, assign_idempotency_retention, NULL);
	DefineCustomIntVariable("saga_outbox.dispatchers",
							"Workers per database that deliver messages.",
							"0 means as many as the load needs.", &setting_dispatchers, 0, 0,
							MAX_DISPATCHERS, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"saga_outbox.max_executors", "Most workers per database that run sagas and SQL sinks.",
		NULL, &setting_max_executors, 4, 1, MAX_EXECUTORS, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("saga_outbox.allowed_hosts", "The hosts that sinks may connect to.",
							   "Empty means any.", &setting_allowed_hosts, "", PGC_SUSET, 0,
							   check_allowed_hosts, NULL, NULL);
	DefineCustomStringVariable(
		"saga_outbox.acting_for", "The saga whose global row locks this transaction may pass.",
		NULL, &setting_acting_for, "", PGC_USERSET, GUC_NO_SHOW_ALL, NULL, NULL, NULL);
	MarkGUCPrefixReserved("saga_outbox");
}
