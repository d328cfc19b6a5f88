#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "delivery/retries.h"
#include "saga/mail.h"
#include "shared/registry.h"
#include "storage/query.h"
#include "worker/clock_watch.h"

/* A smaller step delays nothing that matters. */
#define SMALLEST_STEP SECONDS(1)

/* A transaction that was open at the step can commit old times, so they are looked for again. */
#define FIRST_REPEAT SECONDS(1)
#define LONGEST_REPEAT SECONDS(60)

#define SAGAS_PER_FETCH 1000

typedef struct Correction
{
	Duration step;
	bool exact;
	Instant began_at;
	Instant repeat_at;
} Correction;

/* The wall clock less the steady one, at the last check. */
static int64 offset;
static bool has_checked;
static Correction correction = {.repeat_at = NEVER};

/* An estimate from the latest times that are cheap to find, which may span several steps. */
static Duration
step_before_start(void)
{
	static Statement query = {"SELECT saga_outbox.latest_known_time()"};

	query_run(&query, NULL);
	return DatumGetTimestampTz(query_datum(0, 0)) - GetCurrentTimestamp();
}

static void
set_retries_back(Sink *sink, Duration step, bool just_now)
{
	static Statement query = {"SELECT saga_outbox.set_retries_back($1, $2, $3, $4, $5, $6)",
							  {INT4OID, INT8OID, INT8OID, INT8OID, INT8OID, BOOLOID}};
	const RetryPolicy *policy = sink->channel ? &sink->channel->config.policy : &default_policy;

	query_run(
		&query,
		ARGUMENTS(argument(Int32GetDatum(sink->id)), argument(UInt64GetDatum(sink->share.lanes)),
				  argument(Int64GetDatum(step)), argument(Int64GetDatum(policy->backoff)),
				  argument(Int64GetDatum(policy->max_backoff)), argument(BoolGetDatum(just_now))));
	if (!DatumGetBool(query_datum(0, 0)))
		return;
	query_renew_snapshot();
	retries_reload(sink);
}

/* Mail is due whatever the clock says, and has an executor set its saga's times back. */
static void
set_sagas_back(Duration step)
{
	static Statement query = {"SELECT * FROM saga_outbox.sagas_saved_in_future()"};
	Portal rows = query_open(&query, NULL);
	MemoryContext batch =
		AllocSetContextCreate(CurrentMemoryContext, "mail", ALLOCSET_DEFAULT_SIZES);

	for (SPI_cursor_fetch(rows, true, SAGAS_PER_FETCH); SPI_processed > 0;
		 SPI_cursor_fetch(rows, true, SAGAS_PER_FETCH))
	{
		MemoryContext caller = MemoryContextSwitchTo(batch);

		for (uint64 i = 0; i < SPI_processed; i++)
			mail_send(
				&(Mail){{*DatumGetUUIDP(query_datum(i, 0))}, {EVENT_TICK, .retry_after = step}},
				DatumGetObjectId(query_datum(i, 1)));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch);
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(rows);
}

static void
correct(bool just_now, Instant now)
{
	Duration age = now - correction.began_at;

	for (int i = 0; i < list_length(all_sinks); i++)
		if (!sink_at(i)->locked)
			set_retries_back(sink_at(i), correction.step, just_now);

	/* With no exact figure, each saga goes by its own row, so that no deadline passes early. */
	if (registry_is_leader())
		set_sagas_back(correction.exact ? correction.step : 1);
	correction.repeat_at =
		age < correction.step ? now + Min(Max(age, FIRST_REPEAT), LONGEST_REPEAT) : NEVER;
}

void
clock_watch_check(void)
{
	Instant before = clock_now();
	TimestampTz wall = GetCurrentTimestamp();
	Instant after = clock_now();
	bool just_now = has_checked;

	/* Being put off the processor between the readings must not pass for a step. */
	Duration step = just_now ? offset - (wall - before) : step_before_start();

	offset = wall - after;
	has_checked = true;
	if (step >= SMALLEST_STEP)
	{
		if (just_now)
			ereport(LOG, errmsg("saga_outbox: the clock has stepped back by %lld s",
								(long long) (step / USECS_PER_SEC)));
		correction = (Correction){step, just_now, after};
		correct(just_now, after);
	}
	else if (after >= correction.repeat_at)
		correct(false, after);
}
