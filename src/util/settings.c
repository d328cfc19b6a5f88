#include "postgres.h"

#include "utils/guc.h"

#include "util/duration.h"
#include "util/settings.h"

Duration setting_retention;
Duration setting_backlog_alert_after;
int setting_max_payload_size;

/* Durations are strings, so that "7 days" works as it does in options. */
static char *retention_text;
static char *backlog_alert_after_text;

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

void
settings_define(void)
{
	DefineCustomStringVariable("saga_outbox.retention", "How long delivered messages are kept.",
							   NULL, &retention_text, "7 days", PGC_SUSET, 0, check_duration,
							   assign_retention, NULL);
	DefineCustomStringVariable("saga_outbox.backlog_alert_after",
							   "Age at which an undelivered message raises an alert.", NULL,
							   &backlog_alert_after_text, "15 min", PGC_SUSET, 0, check_duration,
							   assign_backlog_alert_after, NULL);
	DefineCustomIntVariable("saga_outbox.max_payload_size", "Largest payload that can be enqueued.",
							NULL, &setting_max_payload_size, 16 * 1024 * 1024, 1, 256 * 1024 * 1024,
							PGC_SUSET, GUC_UNIT_BYTE, NULL, NULL, NULL);
	MarkGUCPrefixReserved("saga_outbox");
}
