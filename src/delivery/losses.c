#include "postgres.h"

#include "delivery/alerts.h"
#include "delivery/losses.h"
#include "log/scan.h"

/* This replaces the latest query's result. */
void
losses_record(Sink *sink, const Spans *positions)
{
	static Statement query = {"SELECT saga_outbox.record_loss($1, $2)",
							  {INT4OID, INT8MULTIRANGEOID}};

	if (positions->count == 0)
		return;
	query_run(&query,
			  ARGUMENTS(argument(Int32GetDatum(sink->id)), argument(spans_to_datum(positions))));
	if (DatumGetBool(query_datum(0, 0)))
		alert_raise(sink, "messages_missing",
					"messages are missing from the log; see saga_outbox.health", "");
}

/* Each of the positions should have a row. */
void
losses_check(Sink *sink, Snapshot snapshot, const Spans *positions)
{
	Spans occupied = log_occupied(snapshot, positions);
	Spans missing = spans_without(positions, &occupied);

	losses_record(sink, &missing);
}
