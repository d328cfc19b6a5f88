/*
 * Takes the saga state machine through every order of events, for every small definition, beside a
 * record of what has really happened to each step.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "saga/machine.h"
#include "unit.h"

#define STEPS 4
#define MAX_ATTEMPTS 2
#define DEADLINE 100
#define TABLE_SIZE (1 << 20)

typedef struct Truth
{
	bool done;         /* the action succeeded, or was skipped or done by hand */
	bool maybe_effect; /* there may be something to undo */
	bool undoing;
	bool undone;
	bool skipped;
	bool confirming;
	bool confirmed;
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

typedef struct Entry
{
	uint64 hash;
	int search;
	bool on_path;
} Entry;

static Step steps[STEPS];
static Definition definition = {.steps = steps, .order = (int[]){0, 1, 2, 3}};
static Entry *seen;
static int search;
static long states;
static unsigned endings;
static long repeats_seen;
static int needing_results; /* a bit for each step whose compensation needs its result */
static const char *fault;

static void explore(const Moment *moment);

static void
require(bool holds, const char *rule)
{
	if (!holds && !fault)
		fault = rule;
}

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

static void
note_start(Moment *moment, int step, Op op)
{
	Truth *truth = &moment->truth[step];
	bool repeats = moment->steps[step].phase == STEP_REPEATING;

	for (int other = 0; other < definition.step_count; other++)
	{
		bool settled =
			!needs_undoing(moment, other) || moment->steps[other].phase == STEP_COMPENSATION_FAILED;

		require(op == OP_CONFIRM || !moment->truth[other].confirming,
				"after the first confirm there are only confirms");
		if (op == OP_CONFIRM)
			require(moment->truth[other].done && !moment->truth[other].undoing,
					"nothing is confirmed until every action is done");
		else if (op == OP_ACTION && !repeats)
			require(!moment->truth[other].undoing &&
						(!depends_on(step, other) || moment->truth[other].done),
					"an action runs after those it depends on, and before any compensation");
		else if (depends_on(other, step))
			require(settled && !moment->steps[other].outstanding,
					"compensations go in reverse order");
	}
	if (op == OP_ACTION)
	{
		require(!truth->done, "no action is done twice");
		require(
			!repeats || (steps[step].needs_result && truth->maybe_effect && !truth->undoing &&
						 !truth->undone && step != definition.pivot),
			"only an action of unknown outcome is repeated, for its compensation, and never a pivot");
		repeats_seen += repeats;

		/* Once published, it is out of our hands until there is a reply. */
		truth->maybe_effect |= steps[step].targets[op].kind == TARGET_PUBLISH;
		return;
	}
	if (op == OP_CONFIRM)
	{
		require(!truth->confirmed && !truth->skipped, "only what was done is confirmed, and once");
		truth->confirming = true;
		return;
	}
	require(truth->maybe_effect, "nothing is compensated before its action");
	require(!truth->undone, "nothing is compensated twice");
	require(truth->done || !steps[step].needs_result || step == definition.pivot,
			"a compensation that needs its action's result has it");
	truth->undoing = true;
}

static void
note_truth(Moment *moment, const Moment *before, const Event *event)
{
	Truth *truth = &moment->truth[event->step];
	TargetKind kind = steps[event->step].targets[OP_ACTION].kind;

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
			moment->truth[i].undone |= before->steps[i].phase == STEP_COMPENSATION_FAILED;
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
		truth->maybe_effect |= event->kind == EVENT_SUCCEEDED || event->kind == EVENT_UNKNOWN;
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
					(event.kind < EVENT_CANCEL && event.kind != EVENT_TICK && event.step == i) ||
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

/* Offers all that could come for one step, in time or not; true if the saga could go on by it. */
static bool
offer_step_events(const Moment *moment, int step)
{
	const StepState *state = &moment->steps[step];
	bool moved = false;

	for (Op op = 0; op < OP_COUNT; op++)
	{
		if (!state->outstanding)
			moved |= offer(moment, (Event){EVENT_STARTED, .step = step, op, state->attempts + 1});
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
	if (steps[step].when)
		offer(moment, (Event){EVENT_SKIPPED, .step = step});
	return moved;
}

static void
check_state(const Moment *moment)
{
	bool turned_back = moment->state == SAGA_COMPENSATING || moment->state == SAGA_COMPENSATED ||
					   moment->state == SAGA_COMPENSATION_FAILED;
	bool awaiting = false;
	bool confirming = false;

	for (int i = 0; i < definition.step_count; i++)
	{
		const Truth *truth = &moment->truth[i];

		require(moment->state != SAGA_COMPLETED || (truth->done && !truth->undoing),
				"a completed saga has done every step");
		require(moment->state != SAGA_COMPENSATED || !needs_undoing(moment, i),
				"a compensated saga has undone all that may have happened");
		require(!(turned_back && i == definition.pivot && truth->done && truth->maybe_effect),
				"after the pivot a saga only goes forward");
		require(moment->state != SAGA_COMPLETED || truth->confirmed || truth->skipped ||
					steps[i].targets[OP_CONFIRM].kind == TARGET_NONE,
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
	uint64 hash = hash_bytes_extended((const unsigned char *) moment, sizeof(Moment), 0);
	uint64 at = hash % TABLE_SIZE;
	bool moved = false;

	while (seen[at].search == search && seen[at].hash != hash)
		at = (at + 1) % TABLE_SIZE;
	if (seen[at].search == search || fault)
	{
		require(!seen[at].on_path, "each run ends: there is no cycle");
		return;
	}
	seen[at] = (Entry){hash, search, true};
	states++;

	check_state(moment);
	if (definition.step_count <= 2 || states % 16 == 0)
	{
		check_abandon(moment);
		check_upgrade(moment);
		check_locks(moment);
	}

	/* Small sagas show that it makes no difference what comes between a withdrawal and its cause.
	 */
	if (offer_withdrawal(moment) && definition.step_count > 2)
	{
		seen[at].on_path = false;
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
	seen[at].on_path = false;
}

static void
explore_definition(void)
{
	Moment start;

	memset(&start, 0, sizeof(start));

	Progression saga = {.steps = start.steps};

	machine_start(&definition, &saga, 0);
	search++;
	explore(&start);
}

static bool
can_be_pivot(int pivot)
{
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

void
test_machine(void)
{
	const int diamond = 0x1 | 0x1 << 1 | 0x6 << 3;

	seen = palloc0(TABLE_SIZE * sizeof(Entry));
	for (int count = 1; count <= 3; count++)
		for (int edges = 0; edges < 1 << (count * (count - 1) / 2); edges++)
			for (int kinds = 0; kinds < 1 << (2 * count); kinds++)
				explore_shape(count, edges, kinds);
	explore_shape(4, diamond, 0);
	explore_repeats();

	printf("# %d definitions, %ld states\n", search, states);
	check(!fault, fault ? fault : "every rule holds in every reachable state of a saga");
	check(endings == (1U << (SAGA_ABANDONED + 1)) - 1,
		  "and the search reaches each of a saga's states");
	check(repeats_seen > 0, "and actions that are repeated for their results");
	pfree(seen);
}
