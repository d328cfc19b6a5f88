#include "postgres.h"

#include "saga/machine.h"
#include "saga/machine_items.h"
#include "saga/machine_step.h"

const char *const saga_state_names[] = {"running",   "confirming",  "compensating",
										"completed", "compensated", "compensation_failed",
										"stuck",     "abandoned",   NULL};

const char *const event_names[] = {
	"tick",      "started",  "skipped",  "succeeded", "refused",     "failed",      "unknown",
	"cancelled", "retried",  "resolved", "committed", "rolled_back", "withdrawing", "advanced",
	"abandoned", "upgraded", "polled",   "locked",    "listed",      NULL};

/* By op. */
static const SagaState state_during[] = {SAGA_RUNNING, SAGA_COMPENSATING, SAGA_CONFIRMING};

StepState *
machine_find_task(const Progression *saga, int task)
{
	if (task_item(task) == NO_ITEM)
		return &saga->steps[task];
	for (int i = 0; i < saga->open_count; i++)
		if (saga->open[i].task == task)
			return &saga->open[i].state;
	return NULL;
}

StepState
machine_task_state(const Progression *saga, int task)
{
	const StepState *state = machine_find_task(saga, task);

	if (task_item(task) == NO_ITEM || state)
		return *state;
	if (task_item(task) >= saga->steps[task_step(task)].items.count)
		return (StepState){STEP_WAITING};
	return saga->store->read(saga->store, task);
}

static bool
any_step_in(const Definition *definition, const Progression *saga, StepPhase phase)
{
	for (int i = 0; i < definition->step_count; i++)
		if (saga->steps[i].phase == phase)
			return true;
	return false;
}

/* An item that has given up counts at once, while the others are still under way. */
bool
machine_has_given_up(const Definition *definition, const Progression *saga)
{
	for (const StepState *step = saga->steps; step < saga->steps + definition->step_count; step++)
		if (step->phase == STEP_GAVE_UP || (step->phase == STEP_ACTING && step->items.failed > 0))
			return true;
	return false;
}

/* The op whose failure has stopped a saga that needs a person. */
Op
machine_op_for_person(const Definition *definition, const Progression *saga)
{
	if (any_step_in(definition, saga, STEP_CONFIRM_FAILED))
		return OP_CONFIRM;
	return any_step_in(definition, saga, STEP_COMPENSATION_FAILED) ? OP_COMPENSATION : OP_ACTION;
}

bool
machine_has_decided_to_confirm(const Definition *definition, const Progression *saga)
{
	return saga->state == SAGA_CONFIRMING || saga->state == SAGA_COMPLETED ||
		   (saga->state == SAGA_STUCK && machine_op_for_person(definition, saga) != OP_ACTION);
}

/* It is past its pivot, or has decided to confirm. */
bool
machine_only_goes_forward(const Definition *definition, const Progression *saga)
{
	return machine_has_decided_to_confirm(definition, saga) ||
		   (definition->pivot != NO_STEP && saga->steps[definition->pivot].phase == STEP_DONE);
}

bool
machine_holds_locks(const Definition *definition, const Progression *saga)
{
	for (int i = 0; i < definition->step_count; i++)
		if (definition->steps[i].style != STYLE_PLAIN &&
			(saga->steps[i].phase == STEP_DONE || saga->steps[i].polls > 0 ||
			 (saga->steps[i].items.listed && saga->steps[i].maybe_acted)))
			return true;
	return false;
}

/* Whether a two-phase step has been prepared, or may have been, in a saga that is still running. */
bool
machine_has_branch(const Definition *definition, const Progression *saga)
{
	for (int i = 0; i < definition->step_count; i++)
		if (definition->steps[i].style == STYLE_TWO_PHASE &&
			(saga->steps[i].phase == STEP_DONE || saga->steps[i].maybe_acted))
			return true;
	return false;
}

bool
machine_is_aborting(const Progression *saga)
{
	return saga->state == SAGA_COMPENSATING || saga->abort_wanted;
}

/* While the pivot may have happened, there is no saying which way the saga must go. */
static bool
pivot_is_in_doubt(const Definition *definition, const Progression *saga)
{
	if (definition->pivot == NO_STEP)
		return false;

	const StepState *pivot = &saga->steps[definition->pivot];

	return pivot->phase != STEP_DONE &&
		   !target_only_waits(&definition->steps[definition->pivot].targets[OP_ACTION]) &&
		   (pivot->outstanding || pivot->maybe_acted);
}

/*
 * A saga that is turning back has no use for an action that has not been sent.  The attempt stays
 * outstanding, since only the sender can tell whether it was.  A pivot is left alone unless that
 * answer would settle it, which it never does for a published message, as anyone can read the log.
 */
static bool
must_withdraw(const Definition *definition, const Progression *saga, Task task)
{
	const StepState *step = task.state;

	if (!machine_is_aborting(saga) || step->phase != STEP_ACTING || !step->outstanding ||
		step->withdrawing)
		return false;

	TargetKind kind = task.step->targets[OP_ACTION].kind;

	if (task.id == definition->pivot)
		return kind == TARGET_SINK && !step->maybe_acted;
	return kind == TARGET_SINK || kind == TARGET_PUBLISH;
}

static bool
is_ready(const Definition *definition, const Progression *saga, int index)
{
	const Step *step = &definition->steps[index];

	for (int i = 0; i < step->after_count; i++)
	{
		StepPhase phase = saga->steps[step->after[i]].phase;

		if (phase != STEP_DONE && phase != STEP_SKIPPED)
			return false;
	}
	return true;
}

static void
go_forward(const Definition *definition, Progression *saga)
{
	for (int i = 0; saga->store && i < definition->step_count; i++)
		items_go_on(definition, saga, i);
	for (int i = 0; i < definition->step_count; i++)
		if (saga->steps[i].phase == STEP_WAITING && is_ready(definition, saga, i))
			step_begin_op(&saga->steps[i], OP_ACTION);
	if (any_step_in(definition, saga, STEP_ACTING) || definition->kind == DEFINES_TRANSACTION)
		return;
	if (machine_has_given_up(definition, saga))
		saga->state = SAGA_STUCK;
	else
		saga->state = SAGA_CONFIRMING;
}

/* A step is compensated once nothing that depends on it has more to do. */
static void
go_back(const Definition *definition, Progression *saga)
{
	bool held_up[MAX_STEPS] = {false};
	bool busy = false;

	for (int n = definition->step_count - 1; n >= 0; n--)
	{
		int i = definition->order[n];
		const Step *step = &definition->steps[i];
		StepState *state = &saga->steps[i];

		if (state->phase == STEP_ACTING && state->items.listed)
			items_stop(definition, saga, i);
		else if (state->phase == STEP_ACTING)
			step_stop_action(step, state);
		if (!held_up[i])
			step_begin_undoing(step, state, i != definition->pivot && !step->for_each);
		items_go_on(definition, saga, i);
		busy |= step_is_active(state);
		for (int k = 0; k < step->after_count; k++)
			held_up[step->after[k]] |= held_up[i] || step_is_active(state);
	}
	if (!busy)
		saga->state = any_step_in(definition, saga, STEP_COMPENSATION_FAILED)
						  ? SAGA_COMPENSATION_FAILED
						  : SAGA_COMPENSATED;
}

static void
finish_confirming(const Definition *definition, Progression *saga)
{
	bool busy = false;

	for (int i = 0; i < definition->step_count; i++)
	{
		step_begin_finishing(&definition->steps[i], &saga->steps[i]);
		items_go_on(definition, saga, i);
		busy |= step_is_active(&saga->steps[i]);
	}
	if (!busy)
		saga->state =
			machine_op_for_person(definition, saga) == OP_ACTION ? SAGA_COMPLETED : SAGA_STUCK;
}

/* Draws every consequence of what has happened. */
static void
settle(const Definition *definition, Progression *saga)
{
	items_put_away(definition, saga);
	if (saga->state == SAGA_RUNNING)
	{
		if (machine_only_goes_forward(definition, saga))
			saga->abort_wanted = false;
		else if (!pivot_is_in_doubt(definition, saga) &&
				 (saga->abort_wanted || machine_has_given_up(definition, saga)))
			saga->state = SAGA_COMPENSATING;
	}
	saga->awaits_lock &= saga->state == SAGA_RUNNING;
	if (saga->state == SAGA_RUNNING && !saga->awaits_lock)
		go_forward(definition, saga);
	else if (saga->state == SAGA_COMPENSATING)
		go_back(definition, saga);
	if (saga->state == SAGA_CONFIRMING)
		finish_confirming(definition, saga);
}

bool
machine_deadline_applies(const Definition *definition, const Progression *saga)
{
	return saga->state == SAGA_RUNNING && !saga->abort_wanted &&
		   !machine_only_goes_forward(definition, saga);
}

/* The next attempt is made at the given time, unless this was the last. */
static void
retry_or_give_up(const Definition *definition, Progression *saga, const Event *event,
				 TimestampTz due_at, bool is_last)
{
	const Step *step = step_of(definition, event->step);
	StepState *state = machine_find_task(saga, event->step);
	TimestampTz gives_up_at = step_gives_up_at(step, state);

	state->due_at = Min(due_at, gives_up_at);
	if (!is_last && event->now < gives_up_at)
		return;
	if (event->op == OP_ACTION && step->continues && saga->state == SAGA_RUNNING)
		state->phase = STEP_SKIPPED;
	else
		state->phase = phase_on_failure[event->op];
}

/* Past the pivot a refusal is retried, unless the saga can do without the step. */
static void
fail_attempt(const Definition *definition, Progression *saga, const Event *event)
{
	StepState *step = machine_find_task(saga, event->step);
	bool acting = event->op == OP_ACTION;
	bool refusal_counts = acting && event->kind == EVENT_REFUSED &&
						  (step_of(definition, event->step)->continues ||
						   !machine_only_goes_forward(definition, saga));

	step->maybe_acted |= acting && (event->kind == EVENT_UNKNOWN || event->maybe_acted);
	step->forgiven += event->forgiven && step->forgiven < step->attempts;
	retry_or_give_up(definition, saga, event, event->due_at,
					 refusal_counts || step->attempts - step->forgiven >= event->max_attempts);
}

static void
end_poll(const Definition *definition, Progression *saga, const Event *event)
{
	StepState *step = machine_find_task(saga, event->step);

	Assert(step->phase == STEP_ACTING);
	step->polls++;
	step->forgiven = step->attempts;
	step->maybe_acted = true;
	retry_or_give_up(definition, saga, event,
					 event->now + step_of(definition, event->step)->polling.every, event->is_last);
}

/* A key has one outcome, so a refusal shows that the earlier attempts have left nothing to undo. */
static void
end_repeat(StepState *step, const Event *event)
{
	step->due_at = event->due_at;
	if (event->kind == EVENT_SUCCEEDED)
		step_begin_op(step, OP_COMPENSATION);
	else if (event->kind == EVENT_REFUSED && !event->maybe_acted)
		*step = (StepState){STEP_CLOSED, .attempts = step->attempts};
	else if (step->attempts - step->forgiven >= event->max_attempts)
		step->phase = STEP_COMPENSATION_FAILED;
}

/* A reply names no attempt, and counts even while the step is waiting to be tried again. */
static bool
ends_attempt(const StepState *step, const Event *event)
{
	if (event->attempt != ANY_ATTEMPT)
		return step->outstanding && event->attempt == step->attempts;
	if (event->kind == EVENT_POLLED)
		return step->attempts > step->forgiven; /* else it repeats the reply to the last poll */
	return step->outstanding ||
		   (step->attempts > 0 && (event->kind == EVENT_SUCCEEDED || event->op == OP_ACTION));
}

/* The state in which a saga goes on once a failure of this op has been dealt with. */
static SagaState
state_to_resume(const Progression *saga, Op op)
{
	bool forward = saga->state == SAGA_STUCK || saga->state == SAGA_CONFIRMING;

	return op == OP_COMPENSATION && forward ? SAGA_CONFIRMING : state_during[op];
}

/* A reply that it was done after all spares a person the work, unless the saga has turned back. */
static bool
take_late_success(const Definition *definition, Progression *saga, const Event *event)
{
	StepState *step = &saga->steps[task_step(event->step)];
	bool forward = saga->state == SAGA_RUNNING || saga->state == SAGA_STUCK;

	if (saga->state == SAGA_ABANDONED || event->kind != EVENT_SUCCEEDED ||
		event->attempt != ANY_ATTEMPT || (event->op == OP_ACTION && !forward))
		return false;

	StepState state = machine_task_state(saga, event->step);
	Op op = event->op;

	if (!step_has_failed_at(&state, op))
		return false;
	if (task_item(event->step) != NO_ITEM)
		op = items_take_late_success(saga, event->step, op);
	else if (step_of(definition, event->step)->for_each)
		return false;
	else
		step->phase = phase_on_success[op];
	saga->state = state_to_resume(saga, op);
	return true;
}

/* It has no attempts of its own. */
static bool
is_pass(Task task)
{
	return task_item(task.id) == NO_ITEM && step_makes_pass(task.step, task.state);
}

static bool
apply_to_step(const Definition *definition, Progression *saga, const Event *event)
{
	StepState *step = machine_find_task(saga, event->step);
	Task task = {event->step, step_of(definition, event->step), step};
	bool put_away = task_item(event->step) != NO_ITEM && !step;

	if (put_away || !step_is_at(step, event->op))
		return take_late_success(definition, saga, event);
	if (is_pass(task))
		return false;
	switch (event->kind)
	{
		case EVENT_STARTED:
			if (event->attempt != step->attempts + !step->outstanding)
				return false;
			step->attempts = event->attempt;
			step->late = step->outstanding && !step->awaits_worker;
			step->outstanding = true;
			step->due_at = event->due_at;
			if (task.step->polling.until && step->phase == STEP_ACTING && step->polling_since == 0)
				step->polling_since = event->now;
			return true;
		case EVENT_SKIPPED:
			if (event->op != OP_ACTION || step->outstanding || step->maybe_acted)
				return false;
			step->phase = STEP_SKIPPED;
			return true;
		case EVENT_WITHDRAWING:
			if (!must_withdraw(definition, saga, task))
				return false;
			step->withdrawing = true;
			return true;
		default:
			if (!ends_attempt(step, event))
				return false;
			step->outstanding = step->withdrawing = step->late = step->awaits_worker = false;
			if (step->phase == STEP_REPEATING)
				end_repeat(step, event);
			else if (event->kind == EVENT_SUCCEEDED)
				step->phase = phase_on_success[event->op];
			else if (event->kind == EVENT_POLLED)
				end_poll(definition, saga, event);
			else
				fail_attempt(definition, saga, event);
			return true;
	}
}

/* Those who cancel a stuck saga have found that its pivot did not happen. */
static bool
cancel(const Definition *definition, Progression *saga)
{
	if (saga->state == SAGA_STUCK && !machine_only_goes_forward(definition, saga))
		saga->state = SAGA_COMPENSATING;
	else if (machine_deadline_applies(definition, saga))
		saga->abort_wanted = true;
	else
		return false;
	return true;
}

static bool
take_over(const Definition *definition, Progression *saga, bool done_by_hand)
{
	Op op = machine_op_for_person(definition, saga);

	if (!saga_needs_person(saga->state))
		return false;
	for (int i = 0; i < definition->step_count; i++)
	{
		StepState *step = &saga->steps[i];

		if (!step_has_failed_at(step, op))
			continue;

		/* After its items are taken over, the step makes its pass again, and that ends its op. */
		bool of_items = step->items.failed > 0;

		if (of_items)
			items_take_over(saga, i, done_by_hand);
		step_take_over(step, op, done_by_hand && !of_items);
	}
	saga->state = state_to_resume(saga, op);
	return true;
}

static bool
decide(const Definition *definition, Progression *saga, bool commit)
{
	if (definition->kind == DEFINES_SAGA || machine_only_goes_forward(definition, saga) ||
		(saga->state != SAGA_RUNNING && saga->state != SAGA_STUCK))
		return false;
	for (int i = 0; i < definition->step_count; i++)
		if (saga->steps[i].phase != STEP_DONE)
			saga->steps[i] = (StepState){commit ? STEP_DONE : STEP_GAVE_UP};
	saga->abort_wanted = false;
	saga->state = commit ? SAGA_CONFIRMING : SAGA_COMPENSATING;
	return true;
}

/*
 * A request's time is only when we next look for its sink, since its time-out is kept by the
 * sender.  A job's time-out is ours.
 */
static bool
awaits_request(Task task)
{
	const StepState *step = task.state;
	const Target *target = &task.step->targets[step_current_op(step)];

	return step->outstanding && target->kind == TARGET_SINK &&
		   !(step->awaits_worker && target->job_timeout > 0);
}

/*
 * The time until the first wait ends, or 0 if there is none or something is due.  While a request
 * is out the deadline does not count, or waking many sagas would cancel those that were just
 * retrying.
 */
Duration
machine_next_wait(const Definition *definition, const Progression *saga, TimestampTz now)
{
	TimestampTz deadline = machine_deadline_applies(definition, saga) ? saga->deadline : NEVER;
	TimestampTz at = NEVER;
	bool requesting = false;

	foreach_task(task, definition, saga)
		if (awaits_request(task))
			requesting = true;
		else if (step_is_active(task.state))
			at = Min(at, task.state->due_at);
	if (at != NEVER || !requesting)
		at = Min(at, deadline);
	return at == NEVER || at <= now ? 0 : at - now;
}

/* No time is taken further back than now, where it would count as overdue. */
static bool
bring_forward(TimestampTz *time, const Event *event)
{
	if (*time == NEVER || *time <= event->now || event->by <= 0)
		return false;
	*time -= Min(event->by, *time - event->now);
	return true;
}

static bool
bring_giving_up_forward(const Step *step, StepState *state, const Event *event)
{
	TimestampTz gives_up_at = step_gives_up_at(step, state);

	if (!bring_forward(&gives_up_at, event))
		return false;
	state->polling_since = gives_up_at - step->polling.give_up_after;
	return true;
}

static bool
advance(const Definition *definition, Progression *saga, const Event *event)
{
	bool moved =
		machine_deadline_applies(definition, saga) && bring_forward(&saga->deadline, event);

	foreach_task(task, definition, saga)
	{
		if (step_is_active(task.state) && !awaits_request(task))
			moved |= bring_forward(&task.state->due_at, event);
		moved |= bring_giving_up_forward(task.step, task.state, event);
	}
	return moved;
}

/* One whose undo images or prepared transaction may exist, or NO_STEP. */
int
machine_step_that_may_hold_locks(const Definition *definition, const Progression *saga)
{
	for (int i = 0; i < definition->step_count; i++)
	{
		const Step *step = &definition->steps[i];
		const StepState *state = &saga->steps[i];
		bool untouched = (state->phase == STEP_ACTING || state->phase == STEP_GAVE_UP ||
						  state->phase == STEP_SKIPPED) &&
						 !state->outstanding && !step_makes_pass(step, state) &&
						 !state->maybe_acted && !(step->joins_by_hand && state->attempts > 0);

		if (step->style != STYLE_PLAIN && !untouched && state->phase != STEP_WAITING &&
			state->phase != STEP_CLOSED && state->phase != STEP_CONFIRMED)
			return i;
	}
	return NO_STEP;
}

static bool
abandon(const Definition *definition, Progression *saga)
{
	if (saga_has_ended(saga->state) || definition->kind != DEFINES_SAGA ||
		machine_step_that_may_hold_locks(definition, saga) != NO_STEP)
		return false;
	foreach_task(task, definition, saga)
	{
		StepState *step = task.state;

		if (step_is_active(step))
			*step = (StepState){phase_on_failure[step_current_op(step)], .attempts = step->attempts,
								.maybe_acted = step->maybe_acted || step->outstanding,
								.items = step->items};
	}
	saga->state = SAGA_ABANDONED;
	return true;
}

static bool
take_lock(Progression *saga)
{
	bool awaited = saga->awaits_lock;

	saga->awaits_lock = false;
	return awaited;
}

static bool
apply(const Definition *definition, Progression *saga, const Event *event)
{
	switch (event->kind)
	{
		case EVENT_TICK:
			return event->now >= saga->deadline && saga->state == SAGA_RUNNING &&
				   cancel(definition, saga);
		case EVENT_CANCEL:
			return cancel(definition, saga);
		case EVENT_RETRY:
		case EVENT_RESOLVE:
			return take_over(definition, saga, event->kind == EVENT_RESOLVE);
		case EVENT_COMMIT:
		case EVENT_ROLLBACK:
			return decide(definition, saga, event->kind == EVENT_COMMIT);
		case EVENT_ADVANCE:
			return advance(definition, saga, event);
		case EVENT_ABANDON:
			return abandon(definition, saga);
		case EVENT_LOCKED:
			return take_lock(saga);
		case EVENT_LISTED:
			return items_take_list(definition, saga, event);
		case EVENT_UPGRADE:
			return !saga_has_ended(saga->state);
		default:
			return apply_to_step(definition, saga, event);
	}
}

bool
machine_apply(const Definition *definition, Progression *saga, const Event *event)
{
	if (!apply(definition, saga, event))
		return false;
	settle(definition, saga);
	return true;
}

/* The steps must be zeroed. */
void
machine_start(const Definition *definition, Progression *saga, TimestampTz now)
{
	saga->state = SAGA_RUNNING;
	saga->abort_wanted = false;
	saga->deadline = definition->deadline > 0 ? now + definition->deadline : NEVER;
	settle(definition, saga);
}

/* For a saga that has only just been started. */
void
machine_await_lock(const Definition *definition, Progression *saga)
{
	Assert(saga->state == SAGA_RUNNING);
	memset(saga->steps, 0, definition->step_count * sizeof(StepState));
	saga->awaits_lock = true;
}

/* SQL comes last, so that remote steps are under way while it runs. */
Command
machine_next(const Definition *definition, const Progression *saga, TimestampTz now)
{
	Command found = {COMMAND_NONE};

	foreach_task(task, definition, saga)
	{
		const StepState *step = task.state;

		if (must_withdraw(definition, saga, task))
			return (Command){COMMAND_WITHDRAW, task.id, OP_ACTION, step->attempts};
		if (!step_is_active(step) || step->due_at > now)
			continue;

		Command command = {step->outstanding ? COMMAND_TIME_OUT : COMMAND_START, task.id,
						   step_current_op(step), step->attempts + !step->outstanding};

		if (!target_runs_here(&task.step->targets[command.op]))
			return command;
		if (found.kind == COMMAND_NONE)
			found = command;
	}
	return found;
}

/* When time alone will next give the saga a user's function to run, or else any other work. */
TimestampTz
machine_due_at(const Definition *definition, const Progression *saga, bool of_functions)
{
	TimestampTz at =
		!of_functions && machine_deadline_applies(definition, saga) ? saga->deadline : NEVER;

	foreach_task(task, definition, saga)
		if (step_is_active(task.state) &&
			target_runs_here(&task.step->targets[step_current_op(task.state)]) == of_functions)
			at = must_withdraw(definition, saga, task) ? 0 : Min(at, task.state->due_at);
	return at;
}

TimestampTz
machine_wake_at(const Definition *definition, const Progression *saga)
{
	return Min(machine_due_at(definition, saga, true), machine_due_at(definition, saga, false));
}

/* Some action, confirm or compensation has failed, and is being tried again. */
bool
machine_is_retrying(const Definition *definition, const Progression *saga)
{
	foreach_task(task, definition, saga)
	{
		const StepState *step = task.state;

		if (step_is_active(step) && step->attempts - step->outstanding > step->forgiven)
			return true;
	}
	return false;
}

/*
 * From when the saga is behind, as far as this state tells: now if it is retrying or an answer is
 * late or no longer wanted, else from its deadline if it is turning back.  NEVER if it only waits
 * as it was meant to.
 */
TimestampTz
machine_late_from(const Definition *definition, const Progression *saga, TimestampTz now)
{
	if (saga_has_ended(saga->state) || saga_needs_person(saga->state))
		return NEVER;

	TimestampTz deadline = machine_is_aborting(saga) ? saga->deadline : NEVER;
	bool late = machine_is_retrying(definition, saga);

	foreach_task(task, definition, saga)
		late |= task.state->late || task.state->withdrawing;
	return late ? Min(now, deadline) : deadline;
}

/* False for a stored state that no events lead to, and from which the saga could not go on. */
bool
machine_is_consistent(const Definition *definition, const Progression *saga)
{
	bool under_way =
		!saga_has_ended(saga->state) && !saga_needs_person(saga->state) && !saga->awaits_lock;
	bool any_active = false;

	if (!items_are_consistent(definition, saga))
		return false;

	foreach_task(task, definition, saga)
	{
		const StepState *step = task.state;
		bool active = step_is_active(step);

		if (step->phase > STEP_REPEATING || step->polls < 0 || step->forgiven < 0 ||
			step->attempts < step->forgiven || (step->outstanding && !active) ||
			(active && !is_pass(task) &&
			 task.step->targets[step_current_op(step)].kind == TARGET_NONE))
			return false;
		any_active |= active;
	}
	return any_active == under_way ||
		   (definition->kind == DEFINES_TRANSACTION && saga->state == SAGA_RUNNING);
}
