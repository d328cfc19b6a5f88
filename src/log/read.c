/* outbox_read() and outbox_read_text(). */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/chunks.h"
#include "log/fence.h"
#include "log/filter.h"
#include "shared/session.h"
#include "storage/installation.h"
#include "util/arguments.h"
#include "util/json.h"
#include "util/json_slice.h"
#include "util/text.h"

#define MAX_MESSAGES 1000000

/* The columns of both functions. */
enum
{
	READ_ID,
	READ_TOPIC,
	READ_KEY,
	READ_HEADERS,
	READ_PAYLOAD, /* jsonb or text */
	READ_ENQUEUED_AT,
	READ_PAYLOAD_BYTES,
	READ_DELIVER_AT,
	READ_EXPIRES_AT,
	READ_CURSOR,
	READ_COLUMNS,
};

typedef struct Reading Reading;
typedef void (*RowWriter)(const Reading *reading, const Row *row, Datum cursor);

struct Reading
{
	ReturnSetInfo *result;
	RowWriter write;
	Datum no_headers;
	Filter filter;
	int64 cursor; /* -1 until known */
	int wanted;
};

static void
refuse_expired(void)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the cursor has expired"),
			errdetail("Messages after it are older than saga_outbox.retention and are gone."),
			errhint("Pass NULL to start at the oldest retained message."));
}

/* The log has JSON as UTF-8 text, so as text it mostly needs no work. */
static Datum
payload_as(Oid type, Datum body)
{
	if (type != TEXTOID)
		return JsonbPGetDatum(json_slice_to_jsonb(DatumGetTextPP(body)));
	if (GetDatabaseEncoding() == PG_UTF8)
		return body;
	return CStringGetTextDatum(text_from_utf8(TextDatumGetCString(body)));
}

static void
write_message(const Reading *reading, const Row *row, Datum cursor)
{
	TupleDesc columns = reading->result->setDesc;
	Oid payload_type = TupleDescAttr(columns, READ_PAYLOAD)->atttypid;
	bool is_json = DatumGetBool(row->values[ROW_IS_JSON]);
	bool has_json = is_json && !row->nulls[ROW_BODY];
	Datum values[READ_COLUMNS] = {
		[READ_ID] = row_id(row),
		[READ_TOPIC] = row->values[ROW_TOPIC],
		[READ_KEY] = row->values[ROW_KEY],
		[READ_HEADERS] = row->nulls[ROW_HEADERS] ? reading->no_headers : row->values[ROW_HEADERS],
		[READ_PAYLOAD] = has_json ? payload_as(payload_type, row->values[ROW_BODY]) : 0,
		[READ_ENQUEUED_AT] = row->values[ROW_ENQUEUED_AT],
		[READ_PAYLOAD_BYTES] = row->values[ROW_BODY],
		[READ_DELIVER_AT] = row->values[ROW_DELIVER_AT],
		[READ_EXPIRES_AT] = row->values[ROW_EXPIRES_AT],
		[READ_CURSOR] = cursor,
	};
	bool nulls[READ_COLUMNS] = {
		[READ_KEY] = row->nulls[ROW_KEY],
		[READ_PAYLOAD] = !has_json,
		[READ_PAYLOAD_BYTES] = is_json || row->nulls[ROW_BODY],
		[READ_DELIVER_AT] = row->nulls[ROW_DELIVER_AT],
		[READ_EXPIRES_AT] = row->nulls[ROW_EXPIRES_AT],
	};

	Assert(columns->natts == READ_COLUMNS);
	tuplestore_putvalues(reading->result->setResult, columns, values, nulls);
}

static void
write_stored_row(const Reading *reading, const Row *row, Datum cursor)
{
	Datum values[ROW_COLUMNS + 1] = {[ROW_COLUMNS] = cursor};
	bool nulls[ROW_COLUMNS + 1] = {false};

	memcpy(values, row->values, sizeof(row->values));
	memcpy(nulls, row->nulls, sizeof(row->nulls));
	tuplestore_putvalues(reading->result->setResult, reading->result->setDesc, values, nulls);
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
		char cursor[CURSOR_TEXT_SIZE];

		cursor_to_text(ordinal, cursor);
		reading->write(reading, row, CStringGetTextDatum(cursor));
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

/*
 * The usual kind of memory context rounds each row up to a power of two, so a page of messages
 * would spill to a file when it is as little as half of work_mem.  Calls from one place share ours.
 */
static void
begin_result(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	FmgrInfo *function = fcinfo->flinfo;

	InitMaterializedSRF(fcinfo, 0);
	tuplestore_end(result->setResult);
	if (!function->fn_extra)
		function->fn_extra =
			GenerationContextCreate(function->fn_mcxt, "messages read", ALLOCSET_DEFAULT_SIZES);

	MemoryContext caller = MemoryContextSwitchTo(function->fn_extra);

	result->setResult =
		tuplestore_begin_heap(result->allowedModes & SFRM_Materialize_Random, false, work_mem);
	MemoryContextSwitchTo(caller);
}

static void
read_log(FunctionCallInfo fcinfo, RowWriter write)
{
	require_argument(fcinfo, 1, "topics");
	require_argument(fcinfo, 2, "max_messages");

	Reading reading = {
		.result = (ReturnSetInfo *) fcinfo->resultinfo,
		.write = write,
		.no_headers = JsonbPGetDatum(json_object_of(NULL, 0)),
		.filter = filter_make(PG_GETARG_ARRAYTYPE_P(1), NULL),
		.cursor = PG_ARGISNULL(0) ? -1 : cursor_from_text(text_to_cstring(PG_GETARG_TEXT_PP(0))),
		.wanted = PG_GETARG_INT32(2),
	};

	if (reading.wanted < 1 || reading.wanted > MAX_MESSAGES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_messages must be between 1 and %d", MAX_MESSAGES));
	begin_result(fcinfo);

	if (!read_available(&reading))
		check_cursor_is_ours(reading.cursor);

	/* A caller expects to find what it has just committed. */
	if (reading.wanted > 0 && !IsolationUsesXactSnapshot() && session_catch_up())
		read_available(&reading);
}

PG_FUNCTION_INFO_V1(saga_outbox_read);
Datum
saga_outbox_read(PG_FUNCTION_ARGS)
{
	read_log(fcinfo, write_message);
	PG_RETURN_VOID();
}

/* The schema of 0.1.0 calls this until it is updated. */
PG_FUNCTION_INFO_V1(saga_outbox_read_log);
Datum
saga_outbox_read_log(PG_FUNCTION_ARGS)
{
	read_log(fcinfo, write_stored_row);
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
