/*
 * Takes the saga state machine through every order of events, for every small definition, beside a
 * record of what has really happened to each step.
 */
#include "postgres.h"

#include "saga/machine.h"
#include "search.h"
#include "unit.h"

#define STEPS 4
#define MAX_ATTEMPTS 2
#define DEADLINE 100

/* Attempts begin at the first of these times, and end at 0 or when a step that polls gives up. */
#define STARTED_AT (-10)
#define GIVES_UP_AT 10

typedef struct Truth
{
	bool done;         /* the action succeeded, or was skipped or done by hand */
	bool maybe_effect; /* there may be something to undo */
	bool undoing;
	bool undone;
	bool skipped;
	bool confirming;
	bool confirmed;
	bool failed;    /* and the saga was to continue */
	bool polled;    /* it has a result, though not the awaited one */
	uint8 failures; /* of the action, since the last poll or saga_retry() */
} Truth;

/* Compared as bytes, so always copied whole from a zeroed one. */
typedef struct Moment
{
	SagaState state;
	bool abort_wanted;
	bool retried; /* a person retries once, to keep the search finite */
	StepState steps[STEPS];
	Truth truth[STEPS];
} Moment;

static Step steps[STEPS];
static Definition definition = {.steps = steps, .order = (int[]){0, 1, 2, 3}};
static unsigned endings;
static long repeats_seen;
static int needing_results; /* a bit for each step whose compensation needs its result */
static int polling;         /* likewise, for each step with "until" */
static int continuing;      /* and with "on_failure": "continue" */
static long polls_given_up;
static long undone_on_completion;

static void explore(const Moment *moment);

static bool
depends_on(int step, int other)
{
	for (int i = 0; i < steps[step].after_count; i++)
		if (steps[step].after[i] == other || depends_on(steps[step].after[i], other))
			return true;
	return false;
}

static bool
needs_undoing(const Moment *moment, int step)
{
	return moment->truth[step].maybe_effect &&
		   steps[step].targets[OP_COMPENSATION].kind != TARGET_NONE && !moment->truth[step].undone;
}

static bool
has_turned_back(const Moment *moment)
{
	return moment->state == SAGA_COMPENSATING || moment->state == SAGA_COMPENSATED ||
		   moment->state == SAGA_COMPENSATION_FAILED;
}

/* What a saga that goes forward starts once all its actions are over. */
static void
check_closing_start(const Moment *moment, int step, Op op)
{
	require(
		(op == OP_CONFIRM) != moment->truth[step].failed,
		"a saga that goes forward compensates only steps that failed, and confirms only others");
	for (int other = 0; other < definition.step_count; other++)
		require(moment->truth[other].failed ||
					(moment->truth[other].done && !moment->truth[other].undoing),
				"nothing is confirmed until every action is over");
}

static void
note_start(Moment *moment, int step, Op op)
{
	Truth *truth = &moment->truth[step];
	bool repeats = moment->steps[step].phase == STEP_REPEATING;
	bool closing = op == OP_CONFIRM || (!has_turned_back(moment) && (op != OP_ACTION || repeats));

	if (closing)
		check_closing_start(moment, step, op);
	for (int other = 0; other < definition.step_count && !closing; other++)
	{
		bool over = moment->truth[other].done || moment->truth[other].failed;
		bool settled =
			!needs_undoing(moment, other) || moment->steps[other].phase == STEP_COMPENSATION_FAILED;

		require(!moment->truth[other].confirming, "after the first confirm the saga only closes");
		if (op == OP_ACTION && !repeats)
			require(!moment->truth[other].undoing && (!depends_on(step, other) || over),
					"an action runs after those it depends on, and before any compensation");
		else if (depends_on(other, step))
			require(settled && !moment->steps[other].outstanding,
					"compensations go in reverse order");
	}
	truth->confirming |= closing;
	if (op == OP_ACTION)
	{
		require(!truth->done, "no action is done twice");
		require(repeats || !truth->failed, "a failure that later steps may have seen is final");
		require(
			!repeats || (steps[step].needs_result && truth->maybe_effect && !truth->undoing &&
						 !truth->undone && !truth->polled && step != definition.pivot),
			"only an action of unknown outcome is repeated, for its compensation, and never a pivot");
		repeats_seen += repeats;

		/* Once published, it is out of our hands until there is a reply. */
		truth->maybe_effect |= steps[step].targets[op].kind == TARGET_PUBLISH;
		return;
	}
	if (op == OP_CONFIRM)
	{
		require(!truth->confirmed && !truth->skipped, "only what was done is confirmed, and once");
		return;
	}
	require(truth->maybe_effect, "nothing is compensated before its action");
	require(!truth->undone, "nothing is compensated twice");
	require(truth->done || truth->polled || !steps[step].needs_result || step == definition.pivot,
			"a compensation that needs its action's result has it");
	truth->undoing = true;
}

/* Keeps its own count, to tell when an action that has not succeeded must be over. */
static void
note_setback(Moment *moment, const Moment *before, const Event *event)
{
	const Step *step = &steps[event->step];
	Truth *truth = &moment->truth[event->step];
	bool past_pivot = definition.pivot != NO_STEP && before->truth[definition.pivot].done &&
					  !before->truth[definition.pivot].skipped;

	truth->polled |= event->kind == EVENT_POLLED;
	truth->failures = event->kind == EVENT_POLLED ? 0 : truth->failures + 1;

	bool over = truth->failures == MAX_ATTEMPTS || event->now == GIVES_UP_AT ||
				(event->kind == EVENT_REFUSED && (step->continues || !past_pivot));

	if (over)
		truth->failures = 0;
	if (before->state != SAGA_RUNNING)
		return;
	require(
		over == (moment->steps[event->step].phase != STEP_ACTING) || before->abort_wanted,
		"an action ends at a refusal, its last attempt or its time, and polls spend no attempts");
	truth->failed = over && step->continues;
	require(!truth->failed || !has_turned_back(moment), "a step that continues undoes no saga");
	polls_given_up += over && event->kind == EVENT_POLLED;
}

static void
note_truth(Moment *moment, const Moment *before, const Event *event)
{
	Truth *truth = &moment->truth[event->step];
	TargetKind kind = steps[event->step].targets[OP_ACTION].kind;
	bool is_setback = event->kind == EVENT_POLLED ||
					  (event->kind >= EVENT_REFUSED && event->kind <= EVENT_UNKNOWN);

	if (is_setback && before->steps[event->step].phase == STEP_ACTING && (polling || continuing))
		note_setback(moment, before, event);
	if (event->kind == EVENT_WITHDRAWING)
		require(machine_is_aborting(&(Progression){before->state, before->abort_wanted}) &&
					moment->steps[event->step].outstanding,
				"only a saga that turns back withdraws, and it still waits for the answer");
	else if (event->kind == EVENT_STARTED)
		note_start(moment, event->step, event->op);
	else if (event->kind == EVENT_RETRY)
		moment->retried = true;
	else if (event->kind == EVENT_RESOLVE)
		for (int i = 0; i < definition.step_count; i++)
		{
			moment->truth[i].undone |= before->steps[i].phase == STEP_COMPENSATION_FAILED &&
									   moment->steps[i].phase != STEP_COMPENSATION_FAILED;
			moment->truth[i].confirmed |= before->steps[i].phase == STEP_CONFIRM_FAILED;
			if (before->state == SAGA_STUCK && before->steps[i].phase == STEP_GAVE_UP)
				moment->truth[i].done = moment->truth[i].maybe_effect = true;
		}
	else if (event->op == OP_COMPENSATION)
		truth->undone |= event->kind == EVENT_SUCCEEDED;
	else if (event->op == OP_CONFIRM)
		truth->confirmed |= event->kind == EVENT_SUCCEEDED;
	else if (event->kind == EVENT_REFUSED && ((kind == TARGET_PUBLISH && event->attempt == 1) ||
											  before->steps[event->step].phase == STEP_REPEATING))
		truth->maybe_effect = false;
	else
	{
		truth->skipped |= event->kind == EVENT_SKIPPED;
		truth->done |= event->kind == EVENT_SUCCEEDED || event->kind == EVENT_SKIPPED;
		truth->maybe_effect |= event->kind == EVENT_SUCCEEDED || event->kind == EVENT_UNKNOWN ||
							   event->kind == EVENT_POLLED;
	}
}

/* Returns whether the machine took the event. */
static bool
offer(const Moment *moment, Event event)
{
	Moment next;

	memcpy(&next, moment, sizeof(Moment));

	Progression saga = {next.state, next.abort_wanted, DEADLINE, next.steps};

	event.max_attempts = MAX_ATTEMPTS;
	if (!machine_apply(&definition, &saga, &event))
		return false;
	require(!saga_has_ended(moment->state), "no ended state changes");
	for (int i = 0; i < definition.step_count; i++)
		require(!moment->steps[i].outstanding || next.steps[i].outstanding ||
					((event.kind < EVENT_CANCEL || event.kind == EVENT_POLLED) &&
					 event.kind != EVENT_TICK && event.step == i) ||
					(steps[i].targets[OP_ACTION].kind == TARGET_SIGNAL &&
					 moment->steps[i].phase == STEP_ACTING),
				"an attempt that does work ends only by its own outcome");
	next.state = saga.state;
	next.abort_wanted = saga.abort_wanted;
	note_truth(&next, moment, &event);
	explore(&next);
	return true;
}

static bool
can_end_so(TargetKind target, EventKind kind)
{
	return kind == EVENT_SUCCEEDED || target == TARGET_SINK ||
		   (target == TARGET_SIGNAL ? kind == EVENT_FAILED : kind != EVENT_FAILED);
}

/* A step goes on after one poll at most, to keep the search finite. */
static void
offer_polls(const Moment *moment, int step)
{
	const StepState *state = &moment->steps[step];

	if (!steps[step].polling.until || state->phase == STEP_REPEATING)
		return;
	for (int attempt = ANY_ATTEMPT; attempt <= state->attempts; attempt++)
	{
		bool awaited = attempt == ANY_ATTEMPT
						   ? state->outstanding || moment->truth[step].failures > 0
						   : state->outstanding && attempt == state->attempts;
		Event poll = {EVENT_POLLED, state->polls > 0 ? GIVES_UP_AT : 0, step, OP_ACTION, attempt};

		if (attempt == ANY_ATTEMPT && steps[step].targets[OP_ACTION].kind == TARGET_SINK)
			continue;
		require(offer(moment, poll) == (awaited && state->phase == STEP_ACTING),
				"a poll counts once, and only while the step is polling");
	}
	if (state->outstanding && state->phase == STEP_ACTING)
		offer(moment, (Event){EVENT_UNKNOWN, GIVES_UP_AT, step, OP_ACTION, state->attempts});
}

/* Offers all that could come for one step, in time or not; true if the saga could go on by it. */
static bool
offer_step_events(const Moment *moment, int step)
{
	const StepState *state = &moment->steps[step];
	bool moved = false;

	for (Op op = 0; op < OP_COUNT; op++)
	{
		if (!state->outstanding)
			moved |=
				offer(moment, (Event){EVENT_STARTED, STARTED_AT, step, op, state->attempts + 1});
		for (EventKind kind = EVENT_SUCCEEDED; kind <= EVENT_UNKNOWN; kind++)
			for (int attempt = 1;
				 attempt <= state->attempts && can_end_so(steps[step].targets[op].kind, kind);
				 attempt++)
			{
				bool taken = offer(moment, (Event){kind, .step = step, op, attempt});

				require(!taken || (state->outstanding && attempt == state->attempts),
						"repeated and stale answers change nothing");
				moved |= taken;
			}
	}
	if (steps[step].targets[OP_ACTION].kind != TARGET_SINK && state->attempts > 0)
		offer(moment, (Event){EVENT_SUCCEEDED, .step = step, OP_ACTION, ANY_ATTEMPT});
	offer_polls(moment, step);
	if (steps[step].when)
		offer(moment, (Event){EVENT_SKIPPED, .step = step});
	return moved;
}

static void
check_state(const Moment *moment)
{
	bool turned_back = has_turned_back(moment);
	bool awaiting = false;
	bool confirming = false;

	for (int i = 0; i < definition.step_count; i++)
	{
		const Truth *truth = &moment->truth[i];

		require(moment->state != SAGA_COMPLETED ||
					(truth->failed ? !needs_undoing(moment, i) : truth->done && !truth->undoing),
				"a completed saga has done every step, or has left nothing of one that failed");
		undone_on_completion += moment->state == SAGA_COMPLETED && truth->undone;
		require(moment->state != SAGA_COMPENSATED || !needs_undoing(moment, i),
				"a compensated saga has undone all that may have happened");
		require(!(turned_back && i == definition.pivot && truth->done && truth->maybe_effect),
				"after the pivot a saga only goes forward");
		require(moment->state != SAGA_COMPLETED || truth->confirmed || truth->skipped ||
					truth->failed || steps[i].targets[OP_CONFIRM].kind == TARGET_NONE,
				"a completed saga has confirmed every step that has a confirm");
		require(!(turned_back && truth->confirming), "what is being confirmed is never cancelled");
		confirming |= truth->confirming;
		awaiting |= moment->steps[i].outstanding;
	}
	require(moment->state != SAGA_STUCK || definition.pivot != NO_STEP || confirming,
			"only a pivot or a confirm can leave a saga stuck");

	Progression saga = {moment->state, moment->abort_wanted, DEADLINE,
						unconstify(StepState *, &moment->steps[0])};
	bool at_rest = saga_has_ended(moment->state) || saga_needs_person(moment->state);

	require(at_rest == (machine_next(&definition, &saga, 0).kind == COMMAND_NONE) &&
				at_rest == (machine_wake_at(&definition, &saga) == NEVER),
			"a saga asks for work exactly while it is under way");
	require(!(at_rest && awaiting), "no saga rests with an attempt outstanding");
	require(machine_is_consistent(&definition, &saga), "no reachable state is taken for damage");
	require(!at_rest || (!machine_is_retrying(&definition, &saga) &&
						 machine_late_from(&definition, &saga, 0) == NEVER),
			"a saga at rest is neither retrying nor late");
	endings |= 1U << moment->state;
}

/* An operator's events lead to no state that needs a search of its own, so each is checked where it
 * stands. */
static void
check_abandon(const Moment *moment)
{
	StepState copy[STEPS];
	Progression saga = {moment->state, moment->abort_wanted, DEADLINE,
						memcpy(copy, moment->steps, sizeof(copy))};
	bool taken = machine_apply(&definition, &saga, &(Event){EVENT_ABANDON});

	require(taken != saga_has_ended(moment->state),
			"a saga with no locks can be abandoned until it ends");
	if (!taken)
		return;
	for (int i = 0; i < definition.step_count; i++)
		require(!machine_apply(&definition, &saga, &(Event){EVENT_SUCCEEDED, .step = i}),
				"no late reply revives an abandoned saga");
	require(saga.state == SAGA_ABANDONED && machine_is_consistent(&definition, &saga) &&
				machine_wake_at(&definition, &saga) == NEVER,
			"an abandoned saga takes no further step");
	endings |= 1U << saga.state;
}

static void
check_upgrade(const Moment *moment)
{
	StepState carried[STEPS];
	Progression saga = {moment->state, moment->abort_wanted, DEADLINE,
						unconstify(StepState *, &moment->steps[0])};
	int step;

	if (saga_has_ended(moment->state))
		return;
	require(!machine_objection_to_upgrade(&definition, &definition, &saga, &step),
			"a saga can be upgraded to an equal definition");
	machine_carry_over(&definition, &definition, &saga, carried);
	machine_apply(&definition, &saga, &(Event){EVENT_UPGRADE});
	for (int i = 0; i < definition.step_count; i++)
		require(saga.state == moment->state && carried[i].phase == moment->steps[i].phase &&
					carried[i].attempts == moment->steps[i].attempts &&
					carried[i].maybe_acted == moment->steps[i].maybe_acted,
				"and that upgrade changes nothing");
}

static void
check_advance(const Moment *moment)
{
	StepState copy[STEPS];
	Progression saga = {moment->state, moment->abort_wanted, NEVER,
						memcpy(copy, moment->steps, sizeof(copy))};

	machine_apply(&definition, &saga, &(Event){EVENT_ADVANCE, .by = DEADLINE});
	for (int i = 0; i < definition.step_count; i++)
		require(copy[i].phase == moment->steps[i].phase &&
					step_gives_up_at(&steps[i], &copy[i]) ==
						(step_gives_up_at(&steps[i], &moment->steps[i]) == NEVER ? NEVER : 0),
				"an advance brings the end of polling forward to now, and changes no phase");
}

/* Automatic undo and two-phase commit have a confirm and a compensation, as the first kind has. */
static void
check_locks(const Moment *moment)
{
	Progression saga = {moment->state, moment->abort_wanted, DEADLINE,
						unconstify(StepState *, &moment->steps[0])};

	if (steps[0].targets[OP_CONFIRM].kind == TARGET_NONE || steps[0].when)
		return;
	steps[0].style = STYLE_TWO_PHASE;
	if (needs_undoing(moment, 0) && !moment->truth[0].confirmed)
		require(!machine_apply(&definition, &saga, &(Event){EVENT_ABANDON}),
				"no saga is abandoned while it may hold locks");
	require(!saga_has_ended(moment->state) ||
				machine_step_that_may_hold_locks(&definition, &saga) == NO_STEP,
			"a saga that has ended holds no locks");
	steps[0].style = STYLE_PLAIN;
}

/* At a time when nothing is due, a withdrawal is all that the machine can ask for. */
static bool
offer_withdrawal(const Moment *moment)
{
	Progression saga = {moment->state, moment->abort_wanted, DEADLINE,
						unconstify(StepState *, &moment->steps[0])};
	Command command = machine_next(&definition, &saga, -1);

	if (command.kind == COMMAND_WITHDRAW)
	{
		require(offer(moment, (Event){EVENT_WITHDRAWING, .step = command.step}),
				"a withdrawal that was asked for is taken");
		return true;
	}
	for (int i = 0; i < definition.step_count && moment->state == SAGA_COMPENSATING; i++)
		require(moment->steps[i].phase != STEP_ACTING || moment->steps[i].withdrawing,
				"a compensating saga withdraws every action that it waits for");
	return false;
}

static void
explore(const Moment *moment)
{
	Visit *visit = search_enter(moment, sizeof(Moment));
	bool moved = false;

	if (!visit)
		return;
	check_state(moment);
	if (definition.step_count <= 2 || search.states % 16 == 0)
	{
		check_abandon(moment);
		check_upgrade(moment);
		check_locks(moment);
		if (polling)
			check_advance(moment);
	}

	/* Small sagas show that it makes no difference what comes between a withdrawal and its cause.
	 */
	if (offer_withdrawal(moment) && definition.step_count > 2)
	{
		search_leave(visit);
		return;
	}
	for (int step = 0; step < definition.step_count; step++)
		moved |= offer_step_events(moment, step);
	offer(moment, (Event){EVENT_CANCEL});
	offer(moment, (Event){EVENT_TICK, DEADLINE});
	require(!offer(moment, (Event){EVENT_TICK, DEADLINE - 1}), "a deadline does not come early");
	if (!moment->retried)
		offer(moment, (Event){EVENT_RETRY});
	moved |= offer(moment, (Event){EVENT_RESOLVE});
	require(moved || saga_has_ended(moment->state), "each run ends: there is no dead end");
	search_leave(visit);
}

/* A wait for a lock can only lead to the state in which other sagas start, or to an end. */
static void
check_wait_for_lock(const Moment *start)
{
	for (EventKind kind = EVENT_TICK; kind <= EVENT_LOCKED; kind++)
	{
		StepState waiting[STEPS] = {0};
		Progression saga = {.steps = waiting};

		machine_start(&definition, &saga, 0);
		machine_await_lock(&definition, &saga);
		saga.deadline = DEADLINE;
		require(machine_is_consistent(&definition, &saga) &&
					machine_wake_at(&definition, &saga) == DEADLINE,
				"a saga that awaits its lock wakes only for its deadline");
		machine_apply(&definition, &saga, &(Event){kind, DEADLINE});
		require(saga_has_ended(saga.state) ==
					(kind == EVENT_TICK || kind == EVENT_CANCEL || kind == EVENT_ABANDON),
				"and can be ended at once");
		for (int i = 0; i < definition.step_count; i++)
			require(kind == EVENT_LOCKED ? waiting[i].phase == start->steps[i].phase
										 : !step_is_active(&waiting[i]),
					"only getting the lock begins its steps");
		require(machine_apply(&definition, &saga, &(Event){EVENT_LOCKED}) ==
					(kind != EVENT_LOCKED && !saga_has_ended(saga.state)),
				"and it gets the lock once, unless it has ended");
	}
}

static void
explore_definition(void)
{
	Moment start;

	memset(&start, 0, sizeof(start));

	Progression saga = {.steps = start.steps};

	machine_start(&definition, &saga, 0);
	check_wait_for_lock(&start);
	search_next_machine();
	explore(&start);
}

static bool
can_be_pivot(int pivot)
{
	if (pivot != NO_STEP && steps[pivot].continues)
		return false;
	for (int i = 0; pivot != NO_STEP && i < definition.step_count; i++)
		if (i != pivot && !depends_on(i, pivot) && !depends_on(pivot, i))
			return false;
	return true;
}

/* The bits of "edges" say which steps depend on which earlier ones; "kinds" has a digit per step.
 */
static void
explore_shape(int count, int edges, int kinds)
{
	static const TargetKind actions[] = {TARGET_SINK, TARGET_SINK, TARGET_PUBLISH, TARGET_SIGNAL};
	static int afters[STEPS][STEPS];

	definition.step_count = count;
	for (int i = 0; i < count; i++, kinds /= lengthof(actions))
	{
		int kind = kinds % (int) lengthof(actions);

		/* The first two kinds have a confirm.  The second is conditional, and has nothing to undo.
		 */
		steps[i] = (Step){.targets = {{actions[kind]},
									  {kind == 1 ? TARGET_NONE : TARGET_SINK},
									  {kind <= 1 ? TARGET_SINK : TARGET_NONE}},
						  .name = "step",
						  .after = afters[i],
						  .when = kind == 1,
						  .polling = {polling >> i & 1, 0, GIVES_UP_AT - STARTED_AT},
						  .continues = continuing >> i & 1,
						  .needs_result = kind == 0 && (needing_results & 1 << i)};
		for (int earlier = 0; earlier < i; earlier++, edges >>= 1)
			if (edges & 1)
				afters[i][steps[i].after_count++] = earlier;
	}
	for (definition.pivot = NO_STEP; definition.pivot < count; definition.pivot++)
		if (can_be_pivot(definition.pivot))
			explore_definition();
}

/* Every pair in which a step needs its result, and a chain of three with one in the middle. */
static void
explore_repeats(void)
{
	for (needing_results = 1; needing_results <= 3; needing_results++)
		for (int edges = 0; edges <= 1; edges++)
			for (int kinds = 0; kinds < 16; kinds++)
				if ((!(needing_results & 1) || kinds % 4 == 0) &&
					(!(needing_results & 2) || kinds / 4 == 0))
					explore_shape(2, edges, kinds);
	needing_results = 2;
	explore_shape(3, 0x1 | 0x2 << 1, 0);
	needing_results = 0;
}

/* Skips those in which a signal polls, or a step of another kind than the first needs its result.
 */
static void
explore_with_options(int count, int edges, int kinds)
{
	for (int i = 0; i < count; i++)
	{
		int kind = kinds >> 2 * i & 3;

		if ((kind == 3 && polling >> i & 1) || (kind != 0 && needing_results >> i & 1))
			return;
	}
	explore_shape(count, edges, kinds);
}

/*
 * Every single step, and every pair, with any of the options; two steps that both poll only in a
 * row.  Then chains of three with the options in the middle, and an escalation after a signal.
 */
static void
explore_polls_and_failures(void)
{
	const int chain = 0x1 | 0x2 << 1;

	for (int count = 1; count <= 2; count++)
		for (int options = 0; options < 1 << 3 * count; options++)
		{
			polling = options % (1 << count);
			continuing = (options >> count) % (1 << count);
			needing_results = options >> 2 * count;
			if (!(polling | continuing) || (needing_results & ~(polling | continuing)))
				continue;

			/* Side by side, two steps are the same saga in either order. */
			bool only_in_a_row = polling >= 2 || (polling == 0 && continuing == 2);

			for (int edges = only_in_a_row; edges < count; edges++)
				for (int kinds = 0; kinds < 1 << 2 * count; kinds++)
					explore_with_options(count, edges, kinds);
		}
	polling = continuing = needing_results = 2;
	explore_shape(3, chain, 0);
	polling = needing_results = 0;
	continuing = 3;
	explore_shape(3, chain, 3 | 1 << 2);
	continuing = 0;
}

/*
 * Whether three steps are another definition's in a different order.  Those with no edge or one are
 * the largest to search, so only one order of them is.
 */
static bool
is_reordering(int edges, int kinds)
{
	if (edges == 0)
		return kinds % 4 > kinds / 4 % 4 || kinds / 4 % 4 > kinds / 16;
	return edges == 0x1 || edges == 0x2 << 1;
}

void
test_machine(void)
{
	const int diamond = 0x1 | 0x1 << 1 | 0x6 << 3;

	search_reset();
	for (int count = 1; count <= 3; count++)
		for (int edges = 0; edges < 1 << (count * (count - 1) / 2); edges++)
			for (int kinds = 0; kinds < 1 << (2 * count); kinds++)
				if (count < 3 || !is_reordering(edges, kinds))
					explore_shape(count, edges, kinds);
	explore_shape(4, diamond, 0);
	explore_repeats();
	explore_polls_and_failures();

	printf("# %d definitions, %ld states\n", search.machines, search.states);
	check(!search.fault,
		  search.fault ? search.fault : "every rule holds in every reachable state of a saga");
	check(endings == (1U << (SAGA_ABANDONED + 1)) - 1,
		  "and the search reaches each of a saga's states");
	check(repeats_seen > 0, "and actions that are repeated for their results");
	check(polls_given_up > 0, "and polls that are given up");
	check(undone_on_completion > 0, "and completed sagas that have undone a step that failed");
}
