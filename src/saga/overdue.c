#include "postgres.h"

#include "utils/timestamp.h"

#include "log/enqueue.h"
#include "log/filter.h"
#include "saga/overdue.h"
#include "shared/scheduler.h"
#include "storage/query.h"
#include "util/json.h"
#include "util/settings.h"

/* One alert counts all that have become overdue since the last, so an outage raises few. */
#define REVIEW_INTERVAL SECONDS(30)

void
overdue_review(Instant now)
{
	static Statement query = {"SELECT saga_outbox.newly_overdue_sagas($1)", {TIMESTAMPTZOID}};
	static Instant reviewed_at;

	if (reviewed_at != 0 && now < reviewed_at + Min(REVIEW_INTERVAL, setting_backlog_alert_after))
		return;
	reviewed_at = now;
	query_run(&query, ARGUMENTS(argument(TimestampTzGetDatum(scheduler_earliest_entry()))));
	if (query_value(0, 0).isnull)
		return;

	Jsonb *alert = DatumGetJsonbP(query_datum(0, 0));

	ereport(LOG, errmsg("saga_outbox: %s", json_scalar_text(json_member(alert, "summary"))),
			errhint("See saga_outbox.health."));
	enqueue_own(ALERT_TOPIC_PREFIX "saga_overdue", NULL, NULL, alert, NEVER);
}
