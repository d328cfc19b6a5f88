/*
 * Takes a step with for_each through every order of events, alone and beside another step, with a
 * record of what has really happened to each item.  machine.c does the same for whole steps.
 */
#include "postgres.h"

#include "saga/machine.h"
#include "search.h"
#include "unit.h"

#define MOST_ITEMS 3
#define DEADLINE 100

typedef struct Truth
{
	bool done;
	bool maybe_effect;
	bool unanswered; /* some attempt of the action was */
	bool polled;
	bool failed; /* and the saga was to continue */
	bool undoing;
	bool undone;
	bool confirmed;
} Truth;

/* Compared as bytes, so always copied whole from a zeroed one. */
typedef struct Moment
{
	SagaState state;
	bool abort_wanted;
	bool retried;  /* a person retries once, to keep the search finite */
	bool closing;  /* a saga that goes forward has begun something other than an action */
	bool unlisted; /* the step has been left behind without having listed its items */
	int results;   /* how often the step has been said to have its result */
	int open_count;
	StepState steps[2];
	OpenItem open[MOST_ITEMS];
	StepState stored[MOST_ITEMS];
	Truth truth[2 + MOST_ITEMS]; /* of the steps, and then of the items */
} Moment;

typedef struct Store
{
	ItemStore methods;
	Moment *moment;
} Store;

typedef enum StepOption
{
	CONFIRMS = 0x1,
	POLLS = 0x2,
	CONTINUES = 0x4,
	NEEDS_RESULT = 0x8,
	AUTOMATIC = 0x10,
	ANY_OPTION = 0x1F,
} StepOption;

typedef enum Neighbour
{
	ALONE,
	STEP_BEFORE,
	PIVOT_BEFORE,
	STEP_AFTER,
	PIVOT_AFTER,
	STEP_BESIDE,
} Neighbour;

static Step steps[2];
static Definition definition = {.steps = steps, .order = (int[]){0, 1}};
static int each; /* the step with for_each */
static int item_count;
static int max_attempts;
static unsigned endings;
static long repeats_seen;
static long late_successes;
static long polls_given_up;

static void explore(const Moment *moment);

static StepState
read_item(ItemStore *store, int task)
{
	require(task_step(task) == each && task_item(task) < item_count, "only items are read");
	return ((Store *) store)->moment->stored[task_item(task)];
}

static void
write_item(ItemStore *store, int task, const StepState *state)
{
	require(!state->outstanding, "no item is put away with an attempt outstanding");
	((Store *) store)->moment->stored[task_item(task)] = *state;
}

static void
note_result(ItemStore *store, int step)
{
	((Store *) store)->moment->results++;
}

/* Copies the moment, and gives the machine's view of that copy. */
static Progression
view(Moment *copy, Store *store, const Moment *moment)
{
	memcpy(copy, moment, sizeof(Moment));
	*store = (Store){{read_item, write_item, note_result}, copy};
	return (Progression){copy->state,
						 copy->abort_wanted,
						 DEADLINE,
						 copy->steps,
						 .open = copy->open,
						 .open_count = copy->open_count,
						 .store = &store->methods};
}

/* Tasks are counted as the truths are. */
static int
nth_task(int n)
{
	return n < definition.step_count ? n : task_of_item(each, n - definition.step_count);
}

static int
place_of(int task)
{
	return task_item(task) == NO_ITEM ? task : definition.step_count + task_item(task);
}

/* With "n" as the place. */
#define foreach_place() for (int n = 0; n < definition.step_count + item_count; n++)

static StepState
state_of(const Moment *moment, int task)
{
	for (int i = 0; i < moment->open_count; i++)
		if (moment->open[i].task == task)
			return moment->open[i].state;
	return task_item(task) == NO_ITEM ? moment->steps[task] : moment->stored[task_item(task)];
}

/* With automatic undo, the step's one confirm or compensation is that of all its items. */
static int
closer_of(int task)
{
	return step_of(&definition, task)->style == STYLE_UNDO ? task_step(task) : task;
}

static bool
needs_undoing(const Moment *moment, int task)
{
	return moment->truth[place_of(task)].maybe_effect &&
		   !moment->truth[place_of(closer_of(task))].undone;
}

static bool
is_over(const Moment *moment, int task)
{
	return task == each || moment->truth[place_of(task)].done ||
		   moment->truth[place_of(task)].failed;
}

static bool
has_turned_back(const Moment *moment)
{
	return moment->state == SAGA_COMPENSATING || moment->state == SAGA_COMPENSATED ||
		   moment->state == SAGA_COMPENSATION_FAILED;
}

static bool
is_wait(const Moment *moment, int task)
{
	return step_of(&definition, task)->targets[OP_ACTION].kind == TARGET_SIGNAL &&
		   state_of(moment, task).phase == STEP_ACTING;
}

static bool
comes_after(int task, int other)
{
	return task_step(task) == 1 && task_step(other) == 0 && steps[1].after_count > 0;
}

static void
check_order(const Moment *moment, int task, bool acts)
{
	foreach_place()
	{
		int other = nth_task(n);
		StepState state = state_of(moment, other);
		bool in_turn = task_item(task) != NO_ITEM && task_item(other) != NO_ITEM &&
					   steps[each].max_parallel == 1;
		bool settled = !needs_undoing(moment, other) ||
					   state_of(moment, closer_of(other)).phase == STEP_COMPENSATION_FAILED;

		if (acts)
			require(!moment->closing && !moment->truth[n].undoing &&
						(!comes_after(task, other) || is_over(moment, other)),
					"an action runs after all that it depends on, and before any closing");
		else if (!has_turned_back(moment))
			require(is_over(moment, other), "nothing is confirmed until every item is over");
		else if (comes_after(other, task) || (in_turn && other > task))
			require(settled && !state.outstanding, "compensations go in reverse order");
		else if (task_step(other) == task_step(task))
			require(state.phase != STEP_ACTING || !state.outstanding,
					"no item is compensated while another is acting");
	}
}

static void
note_start(Moment *moment, int task, Op op)
{
	Truth *truth = &moment->truth[place_of(task)];
	bool repeats = state_of(moment, task).phase == STEP_REPEATING;
	bool any_effect = false;

	check_order(moment, task, op == OP_ACTION && !repeats);
	moment->closing |= !has_turned_back(moment) && (op != OP_ACTION || repeats);
	repeats_seen += repeats;
	foreach_place()
		any_effect |= closer_of(nth_task(n)) == task && moment->truth[n].maybe_effect;
	if (op == OP_ACTION)
	{
		require(!truth->done && (repeats ? truth->maybe_effect && !truth->polled : !truth->failed),
				"no action is done twice, and only one of unknown outcome is repeated");
		truth->maybe_effect |= step_of(&definition, task)->targets[op].kind == TARGET_PUBLISH;
	}
	else if (op == OP_CONFIRM)
		require((truth->done || task == each) && !truth->confirmed && !has_turned_back(moment),
				"only what was done is confirmed, and once");
	else
	{
		require((any_effect || task == each) && !truth->undone,
				"only what may have acted is compensated, and once");
		require(has_turned_back(moment) || truth->failed,
				"going forward, only failures are undone");
		require(truth->done || truth->polled || !step_of(&definition, task)->needs_result,
				"a compensation that needs its item's result has it");
		truth->undoing = true;
	}
}

static void
note_end(Moment *moment, const Moment *before, const Event *event)
{
	Truth *truth = &moment->truth[place_of(event->step)];
	const Step *step = step_of(&definition, event->step);
	StepState was = state_of(before, event->step);
	bool succeeded = event->kind == EVENT_SUCCEEDED;

	late_successes += !step_is_active(&was);
	truth->undone |= succeeded && event->op == OP_COMPENSATION;
	truth->confirmed |= succeeded && event->op == OP_CONFIRM;
	if (event->op != OP_ACTION)
		return;
	truth->done |= succeeded;
	truth->unanswered |= event->kind == EVENT_UNKNOWN;
	truth->polled |= event->kind == EVENT_POLLED;
	truth->maybe_effect |= succeeded || event->kind == EVENT_UNKNOWN || event->kind == EVENT_POLLED;
	if (event->kind == EVENT_REFUSED &&
		(was.phase == STEP_REPEATING ||
		 (step->targets[OP_ACTION].kind == TARGET_PUBLISH && !truth->unanswered)))
		truth->maybe_effect = false;
	if (step->continues && before->state == SAGA_RUNNING && !succeeded)
		truth->failed =
			event->kind == EVENT_POLLED
				? event->is_last
				: event->kind == EVENT_REFUSED || was.attempts - was.forgiven == max_attempts;
	polls_given_up += event->is_last;
	require(!truth->failed || has_turned_back(before) || !has_turned_back(moment),
			"an item that continues undoes no saga");
}

static void
note_resolve(Moment *moment, const Moment *before)
{
	foreach_place()
	{
		StepPhase was = state_of(before, nth_task(n)).phase;
		Truth *truth = &moment->truth[n];

		if (was == state_of(moment, nth_task(n)).phase)
			continue;
		truth->undone |= was == STEP_COMPENSATION_FAILED;
		truth->confirmed |= was == STEP_CONFIRM_FAILED;
		if (was == STEP_GAVE_UP && before->state == SAGA_STUCK && nth_task(n) != each)
			truth->done = truth->maybe_effect = true;
	}
}

/* Returns whether the machine took the event. */
static bool
offer(const Moment *moment, Event event)
{
	Moment next;
	Store store;
	Progression saga = view(&next, &store, moment);
	bool is_end = event.kind == EVENT_POLLED ||
				  (event.kind >= EVENT_SUCCEEDED && event.kind <= EVENT_UNKNOWN);

	event.max_attempts = max_attempts;
	if (!machine_apply(&definition, &saga, &event))
		return false;
	require(!saga_has_ended(moment->state), "no ended state changes");
	require(saga.open_count <= steps[each].max_parallel, "at most max_parallel items are open");
	next.state = saga.state;
	next.abort_wanted = saga.abort_wanted;
	next.open_count = saga.open_count;
	memset(next.open + next.open_count, 0, (MOST_ITEMS - next.open_count) * sizeof(OpenItem));
	foreach_place()
		require(!state_of(moment, nth_task(n)).outstanding ||
					state_of(&next, nth_task(n)).outstanding ||
					(is_end && event.step == nth_task(n)) ||
					(is_wait(moment, nth_task(n)) && has_turned_back(&next)),
				"an attempt that does work ends only by its own outcome");
	next.unlisted |= event.kind == EVENT_SKIPPED ||
					 (event.kind == EVENT_RESOLVE && moment->steps[each].phase == STEP_GAVE_UP &&
					  !moment->steps[each].items.listed && moment->state == SAGA_STUCK);
	next.retried |= event.kind == EVENT_RETRY;
	if (event.kind == EVENT_STARTED)
		note_start(&next, event.step, event.op);
	else if (event.kind == EVENT_RESOLVE)
		note_resolve(&next, moment);
	else if (is_end)
		note_end(&next, moment, &event);
	explore(&next);
	return true;
}

/* With no items, "when" may skip the step, and its path may fail in an attempt that ends at once.
 */
static bool
offer_listing(const Moment *moment)
{
	Moment begun;
	Store store;
	Progression saga = view(&begun, &store, moment);
	int attempt = moment->steps[each].attempts + 1;

	if (item_count == 0 && attempt == 1)
	{
		require(offer(moment, (Event){EVENT_SKIPPED, .step = each}), "a step can be skipped");
		machine_apply(&definition, &saga, &(Event){EVENT_STARTED, 0, each, OP_ACTION, attempt});
		begun.unlisted = steps[each].continues;
		require(offer(&begun, (Event){EVENT_REFUSED, 0, each, OP_ACTION, attempt}),
				"a listing can be refused");
	}
	return offer(moment, (Event){EVENT_LISTED, .step = each, .item_count = item_count});
}

static bool
can_end_as(TargetKind target, EventKind kind)
{
	if (target == TARGET_PUBLISH)
		return kind != EVENT_FAILED;
	return kind != EVENT_UNKNOWN || (target != TARGET_SQL && target != TARGET_SIGNAL);
}

/* An item goes on after one poll at most, to keep the search finite. */
static void
offer_polls(const Moment *moment, int task, const StepState *state)
{
	if (state->phase != STEP_ACTING || !state->outstanding || state->polls > 0)
		return;
	offer(moment, (Event){EVENT_POLLED, 0, task, OP_ACTION, state->attempts});
	if (task_item(task) == 0)
		offer(moment, (Event){EVENT_POLLED, 0, task, OP_ACTION, state->attempts, .is_last = true});
}

/* Offers all that could come for one task, in time or not; true if the saga could go on by it. */
static bool
offer_task_events(const Moment *moment, int task)
{
	StepState state = state_of(moment, task);
	const Step *step = step_of(&definition, task);
	bool moved = false;

	if (task == each && !state.items.listed && state.phase == STEP_ACTING)
		return offer_listing(moment);
	for (Op op = 0; op < OP_COUNT; op++)
	{
		bool publishes = step->targets[op].kind == TARGET_PUBLISH;

		if (!state.outstanding)
			moved |= offer(moment, (Event){EVENT_STARTED, 0, task, op, state.attempts + 1});
		for (EventKind kind = EVENT_SUCCEEDED; kind <= EVENT_UNKNOWN; kind++)
			if (state.attempts > 0 && can_end_as(step->targets[op].kind, kind))
			{
				bool taken = offer(moment, (Event){kind, 0, task, op, state.attempts});

				require(!taken || state.outstanding, "repeated answers change nothing");
				moved |= taken;
			}
		if (publishes && state.attempts > 0)
			offer(moment, (Event){EVENT_SUCCEEDED, 0, task, op, ANY_ATTEMPT});
	}
	if (step->polling.until)
		offer_polls(moment, task, &state);
	return moved;
}

static void
check_ending(const Moment *moment)
{
	foreach_place()
	{
		int task = nth_task(n);
		const Truth *truth = &moment->truth[n];
		bool confirmed = moment->truth[place_of(closer_of(task))].confirmed ||
						 step_of(&definition, task)->targets[OP_CONFIRM].kind == TARGET_NONE;

		require(moment->state != SAGA_COMPENSATED || !needs_undoing(moment, task),
				"a compensated saga has undone every item that may have acted");
		require(moment->state != SAGA_COMPLETED || task == each ||
					(truth->failed ? !needs_undoing(moment, task)
								   : truth->done && confirmed && !truth->undoing),
				"a completed saga has done and confirmed each item, or has left nothing of it");
		require(moment->results == 0 || task_item(task) == NO_ITEM || is_over(moment, task),
				"a step has its result only when every item is over");
	}
	require(moment->results <= !moment->unlisted &&
				(moment->state != SAGA_COMPLETED || moment->results == !moment->unlisted),
			"a step that has listed its items gets its result once");
	require(!has_turned_back(moment) ||
				(!moment->closing &&
				 (definition.pivot == NO_STEP || !moment->truth[definition.pivot].done)),
			"after the pivot or a confirm a saga only goes forward");
	endings |= 1U << moment->state;
}

static void
check_repairs(const Moment *moment)
{
	Moment copy;
	Store store;
	Progression saga = view(&copy, &store, moment);
	bool locks = false;
	int step;

	for (int item = 0; steps[each].style == STYLE_UNDO && item < item_count; item++)
		locks |= needs_undoing(moment, task_of_item(each, item)) && !moment->truth[each].confirmed;
	require(!machine_objection_to_upgrade(&definition, &definition, &saga, &step),
			"a saga can be upgraded to an equal definition");
	if (!machine_apply(&definition, &saga, &(Event){EVENT_ABANDON}))
	{
		require(saga_has_ended(moment->state) || steps[each].style == STYLE_UNDO,
				"a saga with no locks can be abandoned until it ends");
		return;
	}
	require(!locks, "no saga is abandoned while an item may hold locks");
	require(machine_is_consistent(&definition, &saga) &&
				machine_wake_at(&definition, &saga) == NEVER,
			"an abandoned saga takes no further step");
}

/* True if the machine has asked for a withdrawal, which then comes before anything else. */
static bool
check_commands(const Moment *moment)
{
	Moment copy;
	Store store;
	Progression saga = view(&copy, &store, moment);
	bool at_rest = saga_has_ended(moment->state) || saga_needs_person(moment->state);
	Command command = machine_next(&definition, &saga, -1);

	require(machine_is_consistent(&definition, &saga), "no reachable state is taken for damage");
	require(at_rest == (machine_next(&definition, &saga, 0).kind == COMMAND_NONE) &&
				at_rest == (machine_wake_at(&definition, &saga) == NEVER),
			"a saga asks for work exactly while it is under way");
	if (command.kind == COMMAND_WITHDRAW)
	{
		require(offer(moment, (Event){EVENT_WITHDRAWING, .step = command.step}),
				"a withdrawal that was asked for is taken");
		return true;
	}
	for (int i = 0; i < moment->open_count && moment->state == SAGA_COMPENSATING; i++)
		require(moment->open[i].state.phase != STEP_ACTING || moment->open[i].state.withdrawing ||
					steps[each].targets[OP_ACTION].kind == TARGET_SQL,
				"a compensating saga waits only for functions, and for messages that it withdraws");
	return false;
}

static void
explore(const Moment *moment)
{
	Visit *visit = search_enter(moment, sizeof(Moment));
	bool moved = false;

	if (!visit)
		return;
	check_ending(moment);
	check_repairs(moment);
	if (!check_commands(moment))
	{
		foreach_place()
			moved |= offer_task_events(moment, nth_task(n));
		offer(moment, (Event){EVENT_CANCEL});
		if (!moment->retried)
			offer(moment, (Event){EVENT_RETRY});
		moved |= offer(moment, (Event){EVENT_RESOLVE});
		require(moved || saga_has_ended(moment->state), "each run ends: there is no dead end");
	}
	search_leave(visit);
}

static void
explore_definition(Neighbour neighbour, int options, TargetKind kind, int max_parallel)
{
	static int first = 0;
	bool automatic = options & AUTOMATIC;
	Target undo = {TARGET_SINK, .implied = true};
	Target closer = {kind == TARGET_SIGNAL ? TARGET_SINK : kind};
	Target confirm = {options & CONFIRMS ? closer.kind : TARGET_NONE};
	Moment start;
	Moment zeroes;
	Store store;

	each = neighbour == STEP_BEFORE || neighbour == PIVOT_BEFORE;
	steps[!each] = (Step){"other", {{TARGET_SINK}, {TARGET_SINK}}};
	steps[each] = (Step){"each",
						 {{kind}, automatic ? undo : closer, automatic ? undo : confirm},
						 .style = automatic ? STYLE_UNDO : STYLE_PLAIN,
						 .polling = {options & POLLS},
						 .for_each = 1,
						 .max_parallel = max_parallel,
						 .needs_result = options & NEEDS_RESULT,
						 .continues = options & CONTINUES};
	steps[1].after = &first;
	steps[1].after_count = neighbour != STEP_BESIDE;
	definition.step_count = neighbour == ALONE ? 1 : 2;
	definition.pivot = neighbour == PIVOT_BEFORE || neighbour == PIVOT_AFTER ? !each : NO_STEP;
	memset(&zeroes, 0, sizeof(zeroes));

	Progression saga = view(&start, &store, &zeroes);

	machine_start(&definition, &saga, 0);
	search_next_machine();
	explore(&start);
	if (search.fault)
		printf("# neighbour %d, options 0x%x, kind %d, %d of %d items at a time\n", neighbour,
			   options, kind, max_parallel, item_count);
}

/* Whether saga_define() takes the mix.  Only a sink's action is repeated for its result. */
static bool
can_be_defined(int options, TargetKind kind)
{
	if (options & AUTOMATIC && options & (CONFIRMS | NEEDS_RESULT))
		return false;
	if (options & AUTOMATIC && options & CONTINUES)
		return kind == TARGET_SQL && !(options & POLLS);
	if (kind == TARGET_SIGNAL)
		return !(options & (AUTOMATIC | POLLS | NEEDS_RESULT));
	return kind == TARGET_SINK || !(options & NEEDS_RESULT);
}

/* A job is a sink's call to the machine, and a sleep is as a signal. */
static void
explore_options(Neighbour neighbour, int items, int max_parallel, int attempts, int allowed)
{
	static const TargetKind kinds[] = {TARGET_SINK, TARGET_PUBLISH, TARGET_SQL, TARGET_SIGNAL};

	item_count = items;
	max_attempts = attempts;
	for (int options = 0; options <= ANY_OPTION; options++)
		for (const TargetKind *kind = kinds; kind < kinds + lengthof(kinds) && !search.fault;
			 kind++)
			if (!(options & ~allowed) && can_be_defined(options, *kind) &&
				!(*kind == TARGET_PUBLISH && options & POLLS))
				explore_definition(neighbour, options, *kind, max_parallel);
}

void
test_items(void)
{
	search_reset();
	for (Neighbour neighbour = ALONE; neighbour <= STEP_BESIDE; neighbour++)
	{
		explore_options(neighbour, 0, 1, 1, ANY_OPTION);
		explore_options(neighbour, 1, 1, 2, ANY_OPTION);
		explore_options(neighbour, 2, 1, 1, ANY_OPTION);
		explore_options(neighbour, 2, 2, 1,
						neighbour == STEP_BESIDE ? ANY_OPTION & ~POLLS : ANY_OPTION);
	}
	explore_options(ALONE, 3, 2, 1, CONTINUES);
	explore_options(ALONE, 2, 2, 2, 0);

	printf("# %d definitions with items, %ld states\n", search.machines, search.states);
	check(!search.fault, search.fault
							 ? search.fault
							 : "every rule holds in every reachable state of a step's items");
	check(endings == (1U << SAGA_ABANDONED) - 1 && repeats_seen > 0 && late_successes > 0 &&
			  polls_given_up > 0,
		  "and the search reaches each state, repeated actions, late replies and last polls");
}
