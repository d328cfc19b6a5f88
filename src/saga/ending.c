#include "postgres.h"

#include "utils/timestamp.h"

#include "drivers/postgres/call_traits.h"
#include "saga/ending.h"
#include "saga/mailbox.h"
#include "saga/target.h"
#include "undo/undo.h"
#include "util/json.h"
#include "util/text.h"
#include "roles/user_function.h"

/* A deadlock, a serialization failure or another saga's lock is soon over. */
#define CONFLICT_BACKOFF MILLISECONDS(5)

/* A saga that holds locks gives up within a minute, which also ends a deadlock among sagas. */
#define MAX_BACKOFF_WITH_LOCKS SECONDS(1)

/* How long a request may go on running after we lost track of it, unless its time-out is longer. */
#define STILL_RUNNING_FOR SECONDS(60)

Ending
ending_from_error(const ErrorData *error)
{
	char *code = pstrdup(unpack_sql_state(error->sqlerrcode));

	return (Ending){user_function_refused(error->sqlerrcode) ? EVENT_REFUSED : EVENT_FAILED, code,
					psprintf("%s (SQLSTATE %s)", text_clip(error->message, MAX_DETAIL_SIZE), code),
					.error_kind = psprintf("SQLSTATE %s", code)};
}

/*
 * HTTP's 409 is a refusal, but under the IETF draft on idempotency keys it also says that an
 * earlier request with the key is still running.  So the driver reports it as a mere failure, and
 * it is judged here by how long ago an attempt had an unknown outcome.  This also notes those
 * times.  To an action that is repeated for its result it is never a refusal, which would leave the
 * action with no compensation, since it can also mean that the work has been done.
 */
Ending
ending_judge_conflict(const Ending *ending, Run *run, const AttemptId *attempt)
{
	const Target *target = &step_of(run->definition, attempt->step)->targets[attempt->op];
	Ending judged = *ending;

	if (ending->kind == EVENT_SUCCEEDED || target->kind != TARGET_SINK)
		return judged;

	TimestampTz now = GetCurrentTimestamp();

	if (attempt->op == OP_ACTION && (ending->kind == EVENT_UNKNOWN || ending->maybe_acted))
		mailbox_keep_unknown_at(run, attempt->step, now);
	if (ending->kind != EVENT_FAILED || !ending->code || strcmp(ending->code, "409") != 0)
		return judged;
	if (attempt->op == OP_ACTION && !target_refuses_on(target, ending->code, false) &&
		(machine_task_state(&run->progression, attempt->step).lacks_result ||
		 now - mailbox_unknown_at(run, attempt->step) <
			 Max(target->policy.timeout, STILL_RUNNING_FOR)))
	{
		judged.kind = EVENT_UNKNOWN;
		judged.detail = "HTTP 409 (an earlier attempt may still be running)";
	}
	else
		judged.kind = EVENT_REFUSED;
	return judged;
}

EventKind
ending_judge(const Ending *ending, const Target *target)
{
	if (!ending->code)
		return ending->kind;
	if (target_refuses_on(target, ending->code, ending->kind == EVENT_REFUSED))
		return EVENT_REFUSED;
	return ending->kind == EVENT_REFUSED ? EVENT_FAILED : ending->kind;
}

/* EVENT_COMMIT or EVENT_ROLLBACK, or EVENT_UNKNOWN: nothing else that comes back decides. */
EventKind
ending_decision(const Ending *ending)
{
	JsonbValue *value =
		ending->kind == EVENT_SUCCEEDED && ending->result && JB_ROOT_IS_OBJECT(ending->result)
			? json_member(ending->result, "decision")
			: NULL;
	const char *word =
		value && value->type == jbvString ? text_keyword(json_scalar_text(value)) : "";

	return strcmp(word, "commit") == 0     ? EVENT_COMMIT
		   : strcmp(word, "rollback") == 0 ? EVENT_ROLLBACK
										   : EVENT_UNKNOWN;
}

static bool
has_code(const Ending *ending, const char *start)
{
	return ending->code && strlen(ending->code) == 5 &&
		   strncmp(ending->code, start, strlen(start)) == 0;
}

static bool
found_no_slot(const Ending *ending)
{
	return ending->code && strcmp(ending->code, CODE_NO_SLOT) == 0;
}

/*
 * A saga may wait for a slot without limit only if that keeps no slot or row from others.  It may
 * have a branch whose answer was lost, and a parent that waits for it may have one.
 */
static bool
may_wait_for_slot(const Run *run, const Ending *ending)
{
	return run->depth == 0 && !ending->maybe_acted &&
		   !machine_has_branch(run->definition, &run->progression) &&
		   !machine_holds_locks(run->definition, &run->progression);
}

static RetryPolicy
policy_for(const Run *run, const Event *event, const Ending *ending)
{
	const Step *step = step_of(run->definition, event->step);

	/* An action that is repeated for its result is part of the compensation. */
	Op op = machine_task_state(&run->progression, event->step).lacks_result ? OP_COMPENSATION
																			: event->op;
	RetryPolicy policy = step->targets[op].policy;

	if (op == OP_ACTION && machine_holds_locks(run->definition, &run->progression) &&
		!machine_only_goes_forward(run->definition, &run->progression))
		policy_fill(&policy, &(RetryPolicy){.max_backoff = MAX_BACKOFF_WITH_LOCKS});
	policy_fill(&policy, &ending->policy);
	policy_fill(&policy, &default_policy);
	if (has_code(ending, "40") || has_code(ending, "55P03") || found_no_slot(ending) ||
		(step->style == STYLE_TWO_PHASE && has_code(ending, "53200")))
		policy.backoff = Min(policy.backoff, CONFLICT_BACKOFF);
	if (found_no_slot(ending))
		policy.max_backoff = Min(policy.max_backoff, MAX_BACKOFF_WITH_LOCKS);

	/* Only a person can tell what a row that someone has changed should be. */
	if (event->op == OP_COMPENSATION && step->style == STYLE_UNDO &&
		has_code(ending, unpack_sql_state(ERRCODE_UNDO_CONFLICT)))
		policy.max_attempts = 1;

	/* Another attempt would be a new child, which would repeat what the abandoned one has done. */
	if (ending->code && strcmp(ending->code, CODE_ABANDONED) == 0)
		policy.max_attempts = 1;
	return policy;
}

/* Fills in when the failed attempt is made again, and how often at most. */
void
ending_plan_retry(const Ending *ending, const Run *run, Event *event)
{
	StepState step = machine_task_state(&run->progression, event->step);
	RetryPolicy policy = policy_for(run, event, ending);
	Duration delay = policy_delay(&policy, step.attempts - step.forgiven);

	event->forgiven = found_no_slot(ending) && may_wait_for_slot(run, ending);
	event->max_attempts = ending->permanent ? 1 : policy.max_attempts;
	event->due_at =
		GetCurrentTimestamp() + Max(delay, Min(ending->retry_after, policy.max_backoff));
}
