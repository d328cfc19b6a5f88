/*
 * A half message is a run of one step.  Its input is the message, its action is the check-back,
 * which is put off, and its confirm enqueues the message under the run's id.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "log/enqueue.h"
#include "saga/arguments.h"
#include "saga/coordinator.h"
#include "saga/transaction.h"
#include "util/json.h"
#include "roles/user_function.h"

/* With the default backoff, the alert comes after about five hours. */
#define DEFAULT_CHECKS "15"

enum
{
	ARG_TOPIC,
	ARG_PAYLOAD,
	ARG_CHECK_BACK,
	ARG_CHECK_AFTER,
	ARG_KEY,
	ARG_HEADERS,
};

/* As the pivot, a check that never answers leaves the message waiting for a person. */
static Jsonb *
make_plan(Jsonb *check_back)
{
	JsonMember step[] = {
		{"name", json_string("check_back")},
		{"action", json_value(check_back)},
		{"pivot", {jbvBool, .val.boolean = true}},
		{"max_attempts", json_string(DEFAULT_CHECKS)},
	};

	return definitions_extend_plan(definitions_new_plan(DEFINES_HALF_MESSAGE),
								   json_object_of(step, lengthof(step)), GetUserId());
}

static void
check_can_answer(const Target *target)
{
	if (target->kind != TARGET_SQL && target->kind != TARGET_SINK && !target->await_reply)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("check_back must be a target that answers"),
				errhint("Use \"sql\", \"sink\", or \"publish\" with \"await_reply\"."));
}

static Datum
read_message(FunctionCallInfo fcinfo, const Run *run)
{
	enqueue_check_for_later(PG_GETARG_DATUM(ARG_TOPIC), PG_GETARG_DATUM(ARG_PAYLOAD));

	JsonMember members[] = {
		{"id", json_string(uuid_text(&run->id))},
		{"topic", json_string(text_argument(fcinfo, ARG_TOPIC, "topic"))},
		{"key", json_string(run->key)},
		{"headers", json_value(run_headers(run))},
		{"payload", json_value(PG_GETARG_JSONB_P(ARG_PAYLOAD))},
	};

	return JsonbPGetDatum(json_object_of(members, lengthof(members)));
}

PG_FUNCTION_INFO_V1(saga_outbox_prepare);
Datum
saga_outbox_prepare(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("outbox_prepare()");
	require_argument(fcinfo, ARG_TOPIC, "topic");
	require_argument(fcinfo, ARG_PAYLOAD, "payload");
	require_argument(fcinfo, ARG_CHECK_BACK, "check_back");
	user_function_check_owner(GetUserId());

	Jsonb *plan = make_plan(json_argument(fcinfo, ARG_CHECK_BACK, "check_back", MAX_RESULT_SIZE));
	Run *run = coordinator_create((StoredDefinition){definitions_from_plan(plan), GetUserId()}, 0,
								  key_argument(fcinfo, ARG_KEY));

	check_can_answer(&run->definition->steps[0].targets[OP_ACTION]);
	run->plan = JsonbPGetDatum(plan);
	run->headers = headers_argument(fcinfo, ARG_HEADERS);
	run->input = read_message(fcinfo, run);
	run->progression.steps[0].due_at =
		run->started_at + duration_argument(fcinfo, ARG_CHECK_AFTER, "check_after");
	coordinator_launch(run);

	/* The caller's own work follows, and no crash may leave that without its message. */
	ForceSyncCommit();
	return UUIDPGetDatum(&run->id);
}

static Datum
decide(FunctionCallInfo fcinfo, const char *function, EventKind decision)
{
	PreventCommandIfReadOnly(function);
	require_argument(fcinfo, 0, "id");

	Run *run = run_find_latest(PG_GETARG_UUID_P(0));

	if (run && run->set_aside_from)
		run_read_definition(run);
	if (!run || run->definition->kind != DEFINES_HALF_MESSAGE)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("half message %s does not exist", uuid_text(PG_GETARG_UUID_P(0))),
				errhint("Its transaction may not have committed, or it was decided before "
						"saga_outbox.retention."));
	transaction_decide(run, decision, NULL);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(saga_outbox_commit);
Datum
saga_outbox_commit(PG_FUNCTION_ARGS)
{
	return decide(fcinfo, "outbox_commit()", EVENT_COMMIT);
}

PG_FUNCTION_INFO_V1(saga_outbox_rollback);
Datum
saga_outbox_rollback(PG_FUNCTION_ARGS)
{
	return decide(fcinfo, "outbox_rollback()", EVENT_ROLLBACK);
}
