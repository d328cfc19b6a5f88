#include "postgres.h"

#include "access/detoast.h"
#include "common/pg_prng.h"
#include "utils/timestamp.h"

#include "log/enqueue.h"
#include "log/slot.h"
#include "saga/coordinator.h"
#include "saga/family.h"
#include "saga/mailbox.h"
#include "saga/queues.h"
#include "shared/session.h"
#include "undo/undo.h"
#include "util/compat.h"
#include "util/fault.h"
#include "util/json.h"
#include "util/text.h"

/* Every step is given all results so far, and they are rewritten with each. */
#define MAX_ALL_RESULTS_SIZE (16 * MAX_RESULT_SIZE)

/* Not yet stored: see coordinator_launch(). */
Run *
coordinator_create(StoredDefinition stored, Datum input, const char *key)
{
	TimestampTz now = GetCurrentTimestamp();
	Run *run = palloc(sizeof(Run));

	*run = (Run){
		.id = slot_make((int64) pg_prng_uint64_range(&pg_global_prng_state, 0, POSITION_END), now),
		.definition = stored.definition,
		.owner = stored.owner,
		.progression.steps = palloc0(stored.definition->step_count * sizeof(StepState)),
		.started_at = now,
		.ended_at = NEVER,
		.wake_at = NEVER,
		.key = key,
		.input = input,
		.results = JsonbPGetDatum(json_object_of(NULL, 0)),
		.changed = true,
	};
	machine_start(run->definition, &run->progression, now);
	return run;
}

/* Saves a run, and has executors look at it once the transaction commits. */
void
coordinator_launch(Run *run)
{
	TimestampTz now = GetCurrentTimestamp();

	run_save(run, now);
	if (run->wake_at <= now + FULL_READ_INTERVAL)
		session_announce_at_commit(run->owner, QUEUE_SAGAS, run->wake_at);
}

/* The error is left out, as it can quote the saga's data. */
static void
call_for_a_person(const Run *run)
{
	const char *state = saga_state_names[run->progression.state];
	char *summary =
		psprintf("saga %s is in state %s and needs a person", uuid_text(&run->id), state);
	JsonMember members[] = {
		{"saga_id", json_string(uuid_text(&run->id))},
		{"name", json_string(run->definition->name)},
		{"state", json_string(state)},
		{"step", json_string(run_current_steps(run))},
		{"summary", json_string(summary)},
	};

	ereport(LOG, errmsg("saga_outbox: %s", summary), errhint("See saga_outbox.saga_log."));
	enqueue_own(ALERT_TOPIC_PREFIX "saga_needs_person", NULL, NULL,
				json_object_of(members, lengthof(members)), NEVER);
}

static void
log_ignored_cancel(Run *run)
{
	run_log(run, NO_STEP, 0, 0, "cancel_ignored", "it came too late");
}

static void
act_on_change(Run *run, const Progression *before)
{
	SagaState state = run->progression.state;

	run->changed = true;
	if (machine_is_aborting(&run->progression) && !machine_is_aborting(before))
		family_cancel_children(run);
	if (before->abort_wanted && !run->progression.abort_wanted)
		log_ignored_cancel(run);
	if (state == before->state)
		return;
	FAULT_POINT("saga_became %s", saga_state_names[state]);
	if (state == SAGA_COMPLETED)
		run->error = NULL;
	if (saga_has_ended(state))
		run->mailbox = 0;
	if (saga_has_ended(state) && run->depth > 0)
		family_tell_parent(run);
	if (saga_needs_person(state))
		call_for_a_person(run);
}

void
coordinator_tick(Run *run, TimestampTz now)
{
	Progression before = run->progression;

	if (!machine_apply(run->definition, &run->progression, &(Event){EVENT_TICK, now}))
		return;
	run->error = "the deadline has passed";
	run_log(run, NO_STEP, 0, 0, "deadline", NULL);
	act_on_change(run, &before);
}

/* Also gives an outstanding attempt a new time. */
bool
coordinator_begin_attempt(Run *run, const AttemptId *attempt, TimestampTz due_at)
{
	Event event = {EVENT_STARTED, .step = attempt->step, attempt->op, attempt->number, due_at};
	bool begun = machine_apply(run->definition, &run->progression, &event);

	run->changed |= begun;
	return begun;
}

void
coordinator_skip(Run *run, int step)
{
	Progression before = run->progression;

	machine_apply(run->definition, &run->progression, &(Event){EVENT_SKIPPED, .step = step});
	run_log(run, step, OP_ACTION, 0, event_names[EVENT_SKIPPED], NULL);
	act_on_change(run, &before);
}

static bool
fits(const Run *run, Jsonb *result)
{
	return !result || toast_raw_datum_size(run->results) + VARSIZE(result) <= MAX_ALL_RESULTS_SIZE;
}

/* For a result that can still be refused, because whatever made it will be rolled back. */
void
coordinator_check_result(const Run *run, Jsonb *result)
{
	if (result && (VARSIZE(result) > MAX_RESULT_SIZE || !fits(run, result)))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("the result is too large"),
				errdetail("The limit is %zu bytes, and %zu for all of a saga's results.",
						  MAX_RESULT_SIZE, MAX_ALL_RESULTS_SIZE));
	if (result)
		(void) json_check_nesting(result, "the result", ERRCODE_DATA_EXCEPTION);
}

static void
store_result(Run *run, int step, Jsonb *result)
{
	run->results = JsonbPGetDatum(json_with(DatumGetJsonbP(run->results),
											run->definition->steps[step].name, json_value(result)));
}

/* It names the latest failure while the saga goes forward, and then keeps why it turned back. */
static void
update_error(Run *run, const Progression *before, const Event *event, const char *detail)
{
	const char *name = run->definition->steps[event->step].name;
	bool forward = !machine_is_aborting(before) ||
				   machine_only_goes_forward(run->definition, &run->progression);

	if (event->kind == EVENT_COMMIT || event->kind == EVENT_ROLLBACK)
		run->error = event->kind == EVENT_ROLLBACK ? "cancelled by its check" : NULL;
	else if (event->kind == EVENT_SUCCEEDED)
	{
		if (forward && event->op == OP_ACTION && run->progression.state <= SAGA_CONFIRMING &&
			!machine_has_given_up(run->definition, &run->progression))
			run->error = NULL;
	}
	else if (forward)
		run->error = psprintf("%s: %s", name, detail);
	else if (run->progression.steps[event->step].phase == STEP_COMPENSATION_FAILED)
		run->error = psprintf("%s; compensation of %s: %s", text_clip(run->error, MAX_DETAIL_SIZE),
							  name, detail);
}

/* False if the saga is not waiting for this. */
bool
coordinator_end_attempt(Run *run, const AttemptId *attempt, const Ending *ending)
{
	Ending judged = ending_judge_conflict(ending, run, attempt);
	const Target *target = &run->definition->steps[attempt->step].targets[attempt->op];
	const StepState *step = &run->progression.steps[attempt->step];
	int number = step->attempts;
	Progression before = run->progression;
	const char *detail = judged.detail;
	Event event = {ending_judge(&judged, target), .step = attempt->step, attempt->op,
				   attempt->number, .maybe_acted = judged.maybe_acted};

	if (run->definition->kind == DEFINES_HALF_MESSAGE && attempt->op == OP_ACTION)
	{
		event.kind = ending_decision(&judged);
		if (judged.kind == EVENT_SUCCEEDED)
			detail = event.kind == EVENT_UNKNOWN
						 ? "the answer has no \"decision\" of commit or rollback"
						 : NULL;
	}

	bool has_result = event.kind == EVENT_SUCCEEDED && attempt->op == OP_ACTION;

	if (has_result && !fits(run, judged.result))
	{
		event.kind = EVENT_UNKNOWN;
		detail = "the saga's results would be too large";
		has_result = false;
	}
	if (event.kind != EVENT_SUCCEEDED)
		ending_plan_retry(&judged, run, &event);
	if (!machine_apply(run->definition, &run->progression, &event))
		return false;

	if (has_result)
		store_result(run, attempt->step, judged.result);
	run_log(run, attempt->step, attempt->op, number, event_names[event.kind], detail);
	update_error(run, &before, &event, detail);
	act_on_change(run, &before);
	return true;
}

void
coordinator_take_early_reply(Run *run, const AttemptId *attempt)
{
	Ending ending;

	if (mailbox_take_early_reply(run, attempt, &ending))
		coordinator_end_attempt(run, attempt, &ending);
}

void
coordinator_deliver(Run *run, const Mail *mail)
{
	if (mail->ending.kind == EVENT_CANCEL)
	{
		/* One that has got stuck since may be cancelled only by a person who has looked into it. */
		if (run->progression.state == SAGA_STUCK ||
			machine_only_goes_forward(run->definition, &run->progression))
			log_ignored_cancel(run);
		else
			coordinator_intervene(run, EVENT_CANCEL, mail->ending.detail, NULL);
		return;
	}
	if (saga_has_ended(run->progression.state))
		return;

	/* Another executor may have made that attempt since. */
	if (mail->unrecorded && (run->progression.steps[mail->to.step].outstanding ||
							 !coordinator_begin_attempt(run, &mail->to, NEVER)))
		return;
	if (!coordinator_end_attempt(run, &mail->to, &mail->ending) && mail->to.number == ANY_ATTEMPT)
		mailbox_keep_early_reply(run, mail);
}

/* For the events from EVENT_CANCEL on; false if the saga's state rules it out. */
bool
coordinator_intervene(Run *run, EventKind kind, const char *note, Jsonb *result)
{
	Progression before = run->progression;
	int count = run->definition->step_count;

	before.steps =
		memcpy(palloc(count * sizeof(StepState)), before.steps, count * sizeof(StepState));
	if (!machine_apply(run->definition, &run->progression, &(Event){kind}))
		return false;
	if (kind == EVENT_CANCEL || kind == EVENT_ROLLBACK)
		run->error = note ? psprintf("cancelled: %s", note) : "cancelled";
	if (kind != EVENT_RESOLVE)
		run_log(run, NO_STEP, 0, 0, event_names[kind], note);

	Op op = machine_op_for_person(run->definition, &before);

	for (int i = 0; kind == EVENT_RESOLVE && i < count; i++)
	{
		if (!step_has_failed_at(&before.steps[i], op))
			continue;
		if (op == OP_ACTION)
			store_result(run, i, result);
		if (run->definition->steps[i].targets[op].kind == TARGET_UNDO)
			undo_forget(&run->id, step_undo_branch(&run->definition->steps[i]));
		run_log(run, i, op, 0, event_names[kind], note);
	}
	act_on_change(run, &before);
	return true;
}
