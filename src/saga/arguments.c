#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"

#include "log/enqueue.h"
#include "saga/arguments.h"
#include "util/compat.h"
#include "util/duration.h"
#include "util/json.h"

#define MAX_NOTE_SIZE 8192

Jsonb *
json_argument(FunctionCallInfo fcinfo, int number, const char *name, size_t max_size)
{
	if (PG_ARGISNULL(number))
		return NULL;
	if (toast_raw_datum_size(PG_GETARG_DATUM(number)) > max_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s is larger than %zu bytes", name, max_size));
	return json_check_nesting(PG_GETARG_JSONB_P(number), name, ERRCODE_PROGRAM_LIMIT_EXCEEDED);
}

char *
text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	require_argument(fcinfo, number, name);
	if (toast_raw_datum_size(PG_GETARG_DATUM(number)) - VARHDRSZ > MAX_NOTE_SIZE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s is longer than %d bytes", name, MAX_NOTE_SIZE));
	return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

/* NULL if there is none. */
char *
key_argument(FunctionCallInfo fcinfo, int number)
{
	if (PG_ARGISNULL(number))
		return NULL;
	return text_to_cstring(enqueue_check_label("key", PG_GETARG_DATUM(number), MAX_KEY_SIZE));
}

/* 0 if there are none.  A saga's requests have headers of their own, which these cannot replace. */
Datum
headers_argument(FunctionCallInfo fcinfo, int number)
{
	Jsonb *headers = PG_ARGISNULL(number) ? NULL : enqueue_check_headers(PG_GETARG_JSONB_P(number));
	List *list = headers_list(headers);
	ListCell *cell;

	foreach(cell, list)
		if (pg_strncasecmp(((Header *) lfirst(cell))->name, "outbox-", strlen("outbox-")) == 0)
			ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
					errmsg("header \"%s\" is reserved", ((Header *) lfirst(cell))->name));
	return PointerGetDatum(headers);
}

Duration
duration_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	require_argument(fcinfo, number, name);

	Duration duration = duration_from_interval(PG_GETARG_INTERVAL_P(number));

	if (duration < 0 || duration > 366 * USECS_PER_DAY)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be between 0 and 1 year", name));
	return duration;
}

static Run *
find_addressed(FunctionCallInfo fcinfo, const char *function)
{
	PreventCommandIfReadOnly(function);
	require_argument(fcinfo, 0, "id");

	Run *run = run_find_latest(PG_GETARG_UUID_P(0));

	if (!run)
		(void) run_forgotten_state(PG_GETARG_UUID_P(0));
	return run;
}

/* The saga that the first argument names, with its definition; NULL if it ended long ago. */
Run *
addressed_run(FunctionCallInfo fcinfo, const char *function)
{
	Run *run = find_addressed(fcinfo, function);

	if (run && run->set_aside_from)
		run_read_definition(run);
	return run;
}

/* One that has been set aside comes without its definition, which may be the damage. */
Run *
living_run(FunctionCallInfo fcinfo, const char *function)
{
	Run *run = find_addressed(fcinfo, function);

	if (!run)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("saga %s has ended", uuid_text(PG_GETARG_UUID_P(0))));
	return run;
}
