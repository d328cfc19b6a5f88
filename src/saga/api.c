/* The functions with which sessions start sagas and act on them. */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "log/enqueue.h"
#include "log/slot.h"
#include "saga/parse.h"
#include "saga/perform.h"
#include "util/arguments.h"
#include "util/catalog.h"
#include "util/compat.h"
#include "util/json.h"
#include "util/json_text.h"
#include "util/settings.h"
#include "util/text.h"

#define MAX_NOTE_SIZE 8192

#define refuse_in_state(run, ...)                                                                  \
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),                              \
			errmsg("saga %s is %s", uuid_text(&(run)->id),                                         \
				   saga_state_names[(run)->progression.state]),                                    \
			__VA_ARGS__)

static Jsonb *
json_argument(FunctionCallInfo fcinfo, int number, const char *name, size_t max_size)
{
	if (PG_ARGISNULL(number))
		return NULL;
	if (toast_raw_datum_size(PG_GETARG_DATUM(number)) > max_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s is larger than %zu bytes", name, max_size));
	return PG_GETARG_JSONB_P(number);
}

static char *
text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	require_argument(fcinfo, number, name);
	if (toast_raw_datum_size(PG_GETARG_DATUM(number)) - VARHDRSZ > MAX_NOTE_SIZE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s is longer than %d bytes", name, MAX_NOTE_SIZE));
	return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

/* Equal exactly when the values are; jsonb's own hash takes -100 for 100. */
static Datum
digest_of(Jsonb *json)
{
	StringInfoData text;

	initStringInfo(&text);
	json_write_text(&text, json, NUMBERS_SHORTEST);
	return DirectFunctionCall1(sha256_bytea,
							   PointerGetDatum(cstring_to_text_with_len(text.data, text.len)));
}

/* saga_start(name, input, key) */
PG_FUNCTION_INFO_V1(saga_outbox_saga_start);
Datum
saga_outbox_saga_start(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("saga_start()");
	require_argument(fcinfo, 1, "input");

	Datum input = JsonbPGetDatum(json_argument(fcinfo, 1, "input", setting_max_payload_size));
	text *key =
		PG_ARGISNULL(2) ? NULL : enqueue_check_label("key", PG_GETARG_DATUM(2), MAX_KEY_SIZE);
	Run *run = coordinator_create(text_argument(fcinfo, 0, "name"), input,
								  key ? text_to_cstring(key) : NULL);
	Datum id = UUIDPGetDatum(&run->id);

	if (key)
	{
		Datum first = OidFunctionCall4(catalog_function("claim_saga_key"),
									   CStringGetTextDatum(run->definition->name),
									   PointerGetDatum(key), id, digest_of(DatumGetJsonbP(input)));

		if (memcmp(DatumGetUUIDP(first), &run->id, UUID_LEN) != 0)
			return first;
	}
	perform_opening_calls(run);
	coordinator_launch(run);
	return id;
}

/* The saga that the first argument names; NULL if it ended long ago. */
static Run *
addressed_run(FunctionCallInfo fcinfo, const char *function)
{
	PreventCommandIfReadOnly(function);
	require_argument(fcinfo, 0, "id");

	Run *run = run_find_latest(PG_GETARG_UUID_P(0));

	if (!run)
		(void) run_forgotten_state(PG_GETARG_UUID_P(0));
	return run;
}

static void
send_reply(const Run *run, int step, Op op, bool ok, Jsonb *result)
{
	Mail mail = {{run->id, step, op, ANY_ATTEMPT}, {EVENT_SUCCEEDED, .result = result}};

	if (!ok)
	{
		char *reason = result ? JsonbToCString(NULL, &result->root, 0) : "null";

		mail.ending =
			(Ending){EVENT_REFUSED, .detail = psprintf("the reply was a refusal: %s",
													   text_clip(reason, MAX_DETAIL_SIZE))};
	}
	if (!saga_has_ended(run->progression.state))
		mail_send(&mail, run->owner);
}

/* saga_signal(id, name, data).  A signal is a reply to whichever step waits for it. */
PG_FUNCTION_INFO_V1(saga_outbox_saga_signal);
Datum
saga_outbox_saga_signal(PG_FUNCTION_ARGS)
{
	Run *run = addressed_run(fcinfo, "saga_signal()");
	char *name = text_trim(text_argument(fcinfo, 1, "name"));
	Jsonb *data = json_argument(fcinfo, 2, "data", MAX_RESULT_SIZE);
	List *known = NIL;

	if (!run)
		PG_RETURN_VOID();
	for (int step = 0; step < run->definition->step_count; step++)
		for (Op op = 0; op < OP_COUNT; op++)
		{
			const Target *target = &run->definition->steps[step].targets[op];

			if (target->kind != TARGET_SIGNAL)
				continue;
			if (pg_strcasecmp(target->name, name) == 0)
			{
				send_reply(run, step, op, true, data);
				PG_RETURN_VOID();
			}
			known = lappend(known, unconstify(char *, target->name));
		}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("no step of saga \"%s\" waits for signal \"%s\"", run->definition->name, name),
			known ? errhint("The nearest signal is \"%s\".", text_nearest(name, known)) : 0);
}

/* saga_reply(id, step, op, ok, result) */
PG_FUNCTION_INFO_V1(saga_outbox_saga_reply);
Datum
saga_outbox_saga_reply(PG_FUNCTION_ARGS)
{
	Run *run = addressed_run(fcinfo, "saga_reply()");
	char *name = text_argument(fcinfo, 1, "step");
	Op op = options_choose("op", text_argument(fcinfo, 2, "op"), op_names);
	Jsonb *result = json_argument(fcinfo, 4, "result", MAX_RESULT_SIZE);

	require_argument(fcinfo, 3, "ok");
	if (!run)
		PG_RETURN_VOID();

	int step = definition_find_step(run->definition, name);

	if (step == NO_STEP)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("saga \"%s\" has no step \"%s\"", run->definition->name, name));
	if (!run->definition->steps[step].targets[op].await_reply)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the %s of step \"%s\" does not await a reply", op_names[op], name),
				errhint("Only a \"publish\" target with \"await_reply\" does."));
	send_reply(run, step, op, PG_GETARG_BOOL(3), result);
	PG_RETURN_VOID();
}

/* Nothing else is working on a saga that waits for a person, so the lock is soon had. */
static Run *
lock_if_waiting_for_person(Run *run)
{
	if (!saga_needs_person(run->progression.state))
		return run;
	run_lock(&run->id, true);

	Run *locked = run_find(&run->id, SnapshotSelf);

	return locked ? locked : run;
}

static Run *
living_run(FunctionCallInfo fcinfo, const char *function)
{
	Run *run = addressed_run(fcinfo, function);

	if (!run)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("saga %s has ended", uuid_text(PG_GETARG_UUID_P(0))));
	return lock_if_waiting_for_person(run);
}

/* saga_cancel(id, reason) */
PG_FUNCTION_INFO_V1(saga_outbox_saga_cancel);
Datum
saga_outbox_saga_cancel(PG_FUNCTION_ARGS)
{
	Run *run = living_run(fcinfo, "saga_cancel()");
	char *reason = PG_ARGISNULL(1) ? NULL : text_argument(fcinfo, 1, "reason");
	SagaState state = run->progression.state;

	if (state == SAGA_COMPLETED)
		refuse_in_state(run, errdetail("It is too late to cancel it."));
	if (machine_is_past_pivot(run->definition, &run->progression))
		refuse_in_state(run, errdetail("It is past its pivot, and can only go forward."));
	if (state == SAGA_RUNNING)
		mail_send(&(Mail){{run->id}, {EVENT_CANCEL, .detail = reason}}, run->owner);
	else if (state == SAGA_STUCK && coordinator_intervene(run, EVENT_CANCEL, reason, NULL))
		coordinator_launch(run);
	PG_RETURN_VOID();
}

static void
take_over(Run *run, EventKind kind, const char *note, Jsonb *result)
{
	coordinator_check_result(run, result);
	if (!coordinator_intervene(run, kind, note, result))
		refuse_in_state(
			run, errdetail(
					 "Only a saga that is stuck or whose compensation failed waits for a person."));
	coordinator_launch(run);
}

/* saga_retry(id) */
PG_FUNCTION_INFO_V1(saga_outbox_saga_retry);
Datum
saga_outbox_saga_retry(PG_FUNCTION_ARGS)
{
	take_over(living_run(fcinfo, "saga_retry()"), EVENT_RETRY, NULL, NULL);
	PG_RETURN_VOID();
}

/* saga_resolve(id, note, result) */
PG_FUNCTION_INFO_V1(saga_outbox_saga_resolve);
Datum
saga_outbox_saga_resolve(PG_FUNCTION_ARGS)
{
	char *note = text_argument(fcinfo, 1, "note");

	take_over(living_run(fcinfo, "saga_resolve()"), EVENT_RESOLVE, note,
			  json_argument(fcinfo, 2, "result", MAX_RESULT_SIZE));
	PG_RETURN_VOID();
}
