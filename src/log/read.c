/* The work behind outbox_read(). */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "utils/snapmgr.h"

#include "log/chunks.h"
#include "log/fence.h"
#include "log/filter.h"
#include "shared/session.h"
#include "storage/installation.h"
#include "util/arguments.h"

#define MAX_MESSAGES 1000000

typedef struct Reading
{
	ReturnSetInfo *result;
	Filter filter;
	int64 cursor; /* -1 until known */
	int wanted;
} Reading;

static void
refuse_expired(void)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the cursor has expired"),
			errdetail("Messages after it are older than saga_outbox.retention and are gone."),
			errhint("Pass NULL to start at the oldest retained message."));
}

static bool
emit(int64 ordinal, const Row *row, void *arg)
{
	Reading *reading = arg;

	/*
	 * TRUNCATE ignores snapshots, so ours may list rows that are no longer there.  Once every table
	 * has been emptied, though, a chunk without its rows is only a leftover.
	 */
	if (!row && installation_exists())
		refuse_expired();

	reading->cursor = ordinal;
	if (row && filter_takes(&reading->filter, row))
	{
		Datum values[ROW_COLUMNS + 1];
		bool nulls[ROW_COLUMNS + 1] = {false};
		char cursor[CURSOR_TEXT_SIZE];

		cursor_to_text(ordinal, cursor);
		memcpy(values, row->values, sizeof(row->values));
		memcpy(nulls, row->nulls, sizeof(row->nulls));
		values[ROW_COLUMNS] = CStringGetTextDatum(cursor);
		tuplestore_putvalues(reading->result->setResult, reading->result->setDesc, values, nulls);
		reading->wanted--;
	}
	return reading->wanted > 0;
}

/* Returns false if the cursor lies beyond the end of the log. */
static bool
read_available(Reading *reading)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	int64 retained_after = chunks_retained_after(snapshot);
	LogChunk last = chunks_last(snapshot);

	if (reading->cursor < 0)
		reading->cursor = retained_after;
	if (reading->cursor < retained_after)
		refuse_expired();
	if (reading->cursor < last.last_ordinal)
		chunks_visit(snapshot, reading->cursor, fence_readable(&last), emit, reading);
	UnregisterSnapshot(snapshot);
	return reading->cursor <= last.last_ordinal;
}

/* The snapshot may be older than the cursor; only the newest state shows that one is foreign. */
static void
check_cursor_is_ours(int64 cursor)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());

	if (cursor > chunks_last(latest).last_ordinal && !RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the cursor lies beyond the end of the log"),
				errdetail("It comes from another database, or this one was restored to an earlier "
						  "time."));
	UnregisterSnapshot(latest);
}

PG_FUNCTION_INFO_V1(saga_outbox_read_log);
Datum
saga_outbox_read_log(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 1, "topics");
	require_argument(fcinfo, 2, "max_messages");

	Reading reading = {
		.result = (ReturnSetInfo *) fcinfo->resultinfo,
		.filter = filter_make(PG_GETARG_ARRAYTYPE_P(1), NULL),
		.cursor = PG_ARGISNULL(0) ? -1 : cursor_from_text(text_to_cstring(PG_GETARG_TEXT_PP(0))),
		.wanted = PG_GETARG_INT32(2),
	};

	if (reading.wanted < 1 || reading.wanted > MAX_MESSAGES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_messages must be between 1 and %d", MAX_MESSAGES));
	InitMaterializedSRF(fcinfo, 0);

	if (!read_available(&reading))
		check_cursor_is_ours(reading.cursor);

	/* A caller expects to find what it has just committed. */
	if (reading.wanted > 0 && !IsolationUsesXactSnapshot() && session_catch_up())
		read_available(&reading);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(saga_outbox_last_cursor);
Datum
saga_outbox_last_cursor(PG_FUNCTION_ARGS)
{
	LogChunk last = chunks_last(GetActiveSnapshot());
	char cursor[CURSOR_TEXT_SIZE];

	cursor_to_text(fence_readable(&last), cursor);
	PG_RETURN_TEXT_P(cstring_to_text(cursor));
}
