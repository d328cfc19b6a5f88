#include "postgres.h"

#include "access/xact.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "log/enqueue.h"
#include "saga/api.h"
#include "source/intake.h"
#include "storage/query.h"
#include "util/arguments.h"
#include "util/ids.h"
#include "util/json.h"
#include "util/text.h"

#define MOST_ARGUMENTS 9

/* JSON with no more brackets than this is well within the limit on nesting. */
#define FEW_BRACKETS 500

static const NullableDatum no_value = {.isnull = true};

static char *
server_text(Field field)
{
	return pg_any_to_server(field.bytes, field.size, PG_UTF8);
}

static NullableDatum
text_value(Field field)
{
	return argument_text(field.bytes ? server_text(field) : NULL);
}

static NullableDatum
bytes_value(Field field)
{
	return field.bytes
			   ? argument(PointerGetDatum(cstring_to_text_with_len(field.bytes, field.size)))
			   : no_value;
}

static NullableDatum
json_value_of(Field field)
{
	return field.bytes
			   ? argument(DirectFunctionCall1(jsonb_in, CStringGetDatum(server_text(field))))
			   : no_value;
}

static NullableDatum
time_value(Field field)
{
	TimestampTz time = field_int64(field);

	if (!TIMESTAMP_NOT_FINITE(time) && !IS_VALID_TIMESTAMP(time))
		refuse(errmsg("timestamp out of range"));
	return field.bytes ? argument(TimestampTzGetDatum(time)) : no_value;
}

static const pg_uuid_t *
id_of(const Arrival *arrival)
{
	if (arrival->fields[FIELD_ID].size != UUID_LEN)
		refuse(errmsg("id cannot be null"));
	return (const pg_uuid_t *) arrival->fields[FIELD_ID].bytes;
}

static NullableDatum
headers_value(const Arrival *arrival)
{
	NullableDatum own = json_value_of(arrival->fields[FIELD_HEADERS]);
	NullableDatum more = json_value_of(arrival->fields[FIELD_MORE_HEADERS]);

	if (more.isnull)
		return own;
	if (own.isnull || !enqueue_check_headers(DatumGetJsonbP(own.value)))
		return more;
	return argument(
		JsonbPGetDatum(json_merged(DatumGetJsonbP(more.value), DatumGetJsonbP(own.value))));
}

static FunctionCallInfo
call_with(const NullableDatum *arguments, short count)
{
	FunctionCallInfo call = palloc(SizeForFunctionCallInfo(MOST_ARGUMENTS));

	InitFunctionCallInfoData(*call, NULL, count, InvalidOid, NULL, NULL);
	memcpy(call->args, arguments, count * sizeof(NullableDatum));
	return call;
}

/* Whether JSON, once its syntax has been checked, can be sent as it is and can be read as jsonb. */
static bool
is_plain(Field json)
{
	int brackets = 0;
	int oddities = 0;

	for (int i = 0; i < json.size; i++)
	{
		brackets += (json.bytes[i] == '[') | (json.bytes[i] == '{');
		oddities += ((unsigned char) json.bytes[i] < ' ') |
					((json.bytes[i] == '\\') & (json.bytes[i + 1] == 'u'));
	}
	return json.bytes && oddities == 0 && brackets <= FEW_BRACKETS;
}

/* Checking the syntax takes a fraction of the time that making jsonb and printing it would. */
static PayloadForm
choose_form(const Arrival *arrival)
{
	Field body = arrival->fields[FIELD_BODY];

	if (arrival_kind(arrival) == ARRIVAL_BYTES)
		return PAYLOAD_BYTES;
	if (arrival_kind(arrival) == ARRIVAL_TEXT || !is_plain(body))
		return PAYLOAD_JSONB;
	(void) DirectFunctionCall1(json_in, CStringGetDatum(server_text(body)));
	return PAYLOAD_JSON_TEXT;
}

/* Raises if the id belongs to a message with another payload. */
static bool
message_is_known(const pg_uuid_t *id, PayloadForm form, NullableDatum payload)
{
	static Statement query = {
		"SELECT body = coalesce($2, convert_to($3::text, 'UTF8')) OR expires_at = '-infinity'"
		" FROM (SELECT body, expires_at FROM saga_outbox.log WHERE delayed_id = $1"
		" UNION ALL SELECT body, expires_at FROM saga_outbox.scheduled WHERE slot = $1"
		" UNION ALL SELECT body, expires_at FROM saga_outbox.parked WHERE id = $1) m LIMIT 1",
		{UUIDOID, BYTEAOID, JSONBOID}};
	bool known = query_run(&query, ARGUMENTS(argument(UUIDPGetDatum(id)),
											 form == PAYLOAD_JSONB ? no_value : payload,
											 form == PAYLOAD_JSONB ? payload : no_value)) > 0;

	if (known && (query_value(0, 0).isnull || !DatumGetBool(query_datum(0, 0))))
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("another message has the id %s", uuid_text(id)));
	SPI_freetuptable(SPI_tuptable);
	return known;
}

bool
intake_may_know_messages(const PGresult *rows)
{
	static Statement query = {
		"SELECT FROM saga_outbox.log WHERE delayed_id = ANY ($1)"
		" UNION ALL SELECT FROM saga_outbox.scheduled WHERE slot = ANY ($1)"
		" UNION ALL SELECT FROM saga_outbox.parked WHERE id = ANY ($1)"
		" UNION ALL SELECT FROM unnest($1) id GROUP BY id HAVING count(*) > 1 LIMIT 1",
		{UUIDARRAYOID}};
	ArrayBuildState *ids = initArrayResult(UUIDOID, CurrentMemoryContext, false);

	for (int row = 0; row < PQntuples(rows); row++)
	{
		Field id = field_of(rows, row, FIELD_ID);

		if (id.size == UUID_LEN)
			accumArrayResult(ids, PointerGetDatum(id.bytes), false, UUIDOID, CurrentMemoryContext);
	}
	return query_run(&query, ARGUMENTS(argument(makeArrayResult(ids, CurrentMemoryContext)))) > 0;
}

static void
enqueue_message(const Arrival *arrival, bool may_be_repeat)
{
	const Field *fields = arrival->fields;
	PayloadForm form = choose_form(arrival);
	NullableDatum payload =
		form == PAYLOAD_JSONB ? json_value_of(fields[FIELD_BODY]) : bytes_value(fields[FIELD_BODY]);
	NullableDatum arguments[] = {
		text_value(fields[FIELD_TOPIC]),
		payload,
		text_value(fields[FIELD_KEY]),
		headers_value(arrival),
		text_value(fields[FIELD_DEDUPE_KEY]),
		time_value(fields[FIELD_DELIVER_AT]),
		time_value(fields[FIELD_EXPIRES_AT]),
		{Int32GetDatum((int32) field_int64(fields[FIELD_MAX_ATTEMPTS])),
		 !fields[FIELD_MAX_ATTEMPTS].bytes},
		no_value, /* a key is locked where the transaction runs */
	};
	NullableDatum enqueued_at = time_value(fields[FIELD_ENQUEUED_AT]);
	Origin origin = {id_of(arrival), DatumGetTimestampTz(enqueued_at.value)};

	if (enqueued_at.isnull || TIMESTAMP_NOT_FINITE(origin.enqueued_at))
		origin.enqueued_at = DT_NOEND;
	if (!may_be_repeat || !message_is_known(origin.id, form, payload))
		enqueue_from(call_with(arguments, lengthof(arguments)), form, &origin);
}

/* A saga's key outlasts the saga, and would not stop a start that has the same id. */
static bool
saga_is_known(const pg_uuid_t *id)
{
	static Statement query = {
		"SELECT FROM saga_outbox.saga_runs WHERE id = $1 UNION ALL"
		" SELECT FROM saga_outbox.saga_keys WHERE saga_id = $1 AND ended_at IS NOT NULL",
		{UUIDOID}};
	bool known = query_run(&query, ARGUMENTS(argument(UUIDPGetDatum(id)))) > 0;

	SPI_freetuptable(SPI_tuptable);
	return known;
}

static void
start_saga(const Arrival *arrival, bool may_be_repeat)
{
	const Field *fields = arrival->fields;
	NullableDatum arguments[] = {text_value(fields[FIELD_TOPIC]), json_value_of(fields[FIELD_BODY]),
								 text_value(fields[FIELD_KEY]), headers_value(arrival),
								 text_value(fields[FIELD_LOCK])};

	if (!may_be_repeat || !saga_is_known(id_of(arrival)))
		(void) saga_start_as(call_with(arguments, lengthof(arguments)), id_of(arrival));
	CommandCounterIncrement();
}

/* A start whose key was in use here has left no saga under the id that the producer knows. */
static NullableDatum
addressee(const Arrival *arrival)
{
	static Statement query = {"SELECT saga_outbox.find_addressee($1, $2, $3)",
							  {UUIDOID, TEXTOID, TEXTOID}};
	NullableDatum id = argument(UUIDPGetDatum(id_of(arrival)));

	if (!arrival->fields[FIELD_KEY].bytes)
		return id;
	query_run(&query, ARGUMENTS(id, text_value(arrival->fields[FIELD_DEDUPE_KEY]),
								text_value(arrival->fields[FIELD_KEY])));
	return query_value(0, 0);
}

/* A step takes only the first of its signals, so a repeat does no harm. */
static void
signal_saga(const Arrival *arrival)
{
	NullableDatum arguments[] = {addressee(arrival), text_value(arrival->fields[FIELD_TOPIC]),
								 json_value_of(arrival->fields[FIELD_BODY])};

	(void) saga_outbox_saga_signal(call_with(arguments, lengthof(arguments)));
	CommandCounterIncrement();
}

void
intake_apply(const Arrival *arrival, bool may_be_repeat)
{
	switch (arrival_kind(arrival))
	{
		case ARRIVAL_JSON:
		case ARRIVAL_TEXT:
		case ARRIVAL_BYTES:
			enqueue_message(arrival, may_be_repeat);
			break;
		case ARRIVAL_START:
			start_saga(arrival, may_be_repeat);
			break;
		case ARRIVAL_SIGNAL:
			signal_saga(arrival);
			break;
		default:
			refuse(errmsg("the row is of an unknown kind; it may need a later saga_outbox"));
	}
}
