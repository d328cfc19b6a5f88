#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "log/append.h"
#include "log/backlog.h"
#include "log/chunks.h"
#include "shared/session.h"
#include "storage/catalog.h"
#include "storage/sequence.h"
#include "storage/table.h"
#include "util/fault.h"

#define MAX_EMPTIED_POSITIONS 10000000

#ifdef USE_ASSERT_CHECKING
TransactionId log_appended_in;
#endif

/* Looks at the tables for what a running dispatcher would have published. */
LogFacts
log_survey(void)
{
	LogFacts facts = {catalog()->extension};

	for (int i = 0; i < SEGMENT_COUNT; i++)
	{
		pg_uuid_t log_id;

		if (log_segment_edge(i, true, &log_id) && log_id_position(&log_id) > facts.highest_position)
		{
			facts.highest_position = log_id_position(&log_id);
			facts.segment = i;
		}
	}

	LogChunk last = chunks_last(GetActiveSnapshot());

	facts.highest_position = Max(facts.highest_position, last.highest);
	return facts;
}

/* Older facts are merely less strict, so one survey serves a whole statement. */
static LogFacts
current_facts(void)
{
	static LogFacts surveyed;
	static TimestampTz surveyed_in;

	registry_attach();

	LogFacts published = registry_status().log;

	if (published.extension == catalog()->extension)
		return published;
	if (surveyed.extension != catalog()->extension ||
		surveyed_in != GetCurrentStatementStartTimestamp())
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		surveyed = log_survey();
		PopActiveSnapshot();
		surveyed_in = GetCurrentStatementStartTimestamp();
	}
	return surveyed;
}

/*
 * A test suite has emptied the tables and restarted every sequence, and the dispatcher may not have
 * noticed yet.  Drawing the used positions again takes no lock, which setting the sequence would.
 */
static int64
pass_emptied_positions(Oid sequence, int64 position, int64 highest)
{
	Spans used;
	Datum unused;

	spans_init(&used);
	spans_add(&used, FIRST_POSITION, highest + 1);
	if (highest - position > MAX_EMPTIED_POSITIONS ||
		table_first_value(catalog()->holds, SnapshotSelf, &unused) ||
		backlog_any_row(SnapshotSelf, ALL_SEGMENTS, &used))
		return position;
	while (position <= highest)
	{
		CHECK_FOR_INTERRUPTS();
		position = sequence_next(sequence);
	}
	return position;
}

Place
log_draw_place(TimestampTz now)
{
	Oid sequence = catalog()->position_sequence;
	LogFacts facts = current_facts();

	/* The xid comes first: the sequencer relies on it to know who may own a gap. */
	(void) GetCurrentTransactionId();

	int64 position = sequence_next(sequence);

	FAULT_POINT("position_drawn");
	if (position <= facts.highest_position)
		position = pass_emptied_positions(sequence, position, facts.highest_position);
	if (position >= POSITION_END)
		ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
				errmsg("sequence saga_outbox.positions has reached its maximum value"));
	if (position <= facts.highest_position)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("log position %lld has been used already", (long long) position),
				errdetail("The database is being restored, or sequence saga_outbox.positions was "
						  "set back."),
				errhint("Let the restore finish, or run outbox_activate()."));
	return (Place){log_id_make(position, now), facts.segment};
}

void
log_append(const Place *place, Row *row)
{
	NullableDatum columns[ROW_COLUMNS];

	Assert(
		TransactionIdIsValid(GetTopTransactionIdIfAny())); /* since before the position was drawn */
	row_set(row, ROW_LOG_ID, UUIDPGetDatum(&place->log_id));
	row_to_columns(row, columns);
	table_write_row(catalog()->segments[place->segment], NULL, columns, ROW_COLUMNS);
	session_wake_at_commit(NEWS_COMMIT);
#ifdef USE_ASSERT_CHECKING
	log_appended_in = GetTopTransactionId();
#endif

	/* The previous release's dispatcher may still run, and cannot hear of an asynchronous commit.
	 */
	if (catalog()->outdated)
		ForceSyncCommit();
}

PG_FUNCTION_INFO_V1(saga_outbox_repair_positions);
Datum
saga_outbox_repair_positions(PG_FUNCTION_ARGS)
{
	Oid sequence = catalog()->position_sequence;
	int64 highest = log_survey().highest_position;

	if (sequence_next(sequence) > highest)
		PG_RETURN_VOID();

	/* Keeps producers from drawing between the look and the set. */
	LockRelationOid(sequence, ShareRowExclusiveLock);
	if (sequence_next(sequence) <= highest)
		DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), Int64GetDatum(highest));
	PG_RETURN_VOID();
}
