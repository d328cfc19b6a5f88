/*
 * The coordinator's state machine.  It touches no server state: a definition, a state and an event
 * go in, and the new state comes out.  machine_next() then says what
 * to do, and the caller reports on that with further events.
 *
 *   running ──► confirming ──► completed
 *     │  ▲          ▲
 *     │  └─► stuck ◄┘          a confirm, or a step at or after the pivot, is out of attempts
 *     ▼
 *   compensating ──► compensated
 *        ▲
 *        └───► compensation_failed
 *
 * A person can also take a saga that has not ended, and holds no locks, straight to abandoned.
 *
 * A step that polls stays STEP_ACTING from one poll to the next.  A poll is a successful action, so
 * from the first on the step may have acted.  Its attempts are numbered on, so that old answers
 * stay stale, but each poll forgives those before it.
 *
 * A step that continues after a failure becomes STEP_SKIPPED, and keeps maybe_acted.  If it may
 * have acted it is compensated whichever way the saga ends: in its turn if the saga turns back, and
 * else beside the confirms.  Until then nothing waits for a service that has just failed.
 *
 * A step with for_each has a state for each of its items too: see machine_items.h.  Events and
 * commands are about tasks, which are steps and items alike.
 */
#ifndef SAGA_MACHINE_H
#define SAGA_MACHINE_H

#include "saga/definition.h"

typedef enum SagaState
{
	SAGA_RUNNING,
	SAGA_CONFIRMING,
	SAGA_COMPENSATING,
	SAGA_COMPLETED,
	SAGA_COMPENSATED,
	SAGA_COMPENSATION_FAILED,
	SAGA_STUCK,
	SAGA_ABANDONED,
} SagaState;

/* These are stored, so add new ones at the end. */
typedef enum StepPhase
{
	STEP_WAITING,
	STEP_ACTING,
	STEP_DONE,
	STEP_SKIPPED, /* by its condition, or after a failure from which the saga continues */
	STEP_GAVE_UP, /* on its action; whether that had an effect is in maybe_acted */
	STEP_COMPENSATING,
	STEP_COMPENSATION_FAILED,
	STEP_CLOSED, /* it and all that depend on it are compensated, or had nothing to undo */
	STEP_TO_COMPENSATE_AGAIN, /* when its turn comes, after saga_retry() */
	STEP_CONFIRMING,
	STEP_CONFIRM_FAILED,
	STEP_CONFIRMED,
	STEP_REPEATING, /* its action, of unknown outcome, for the result that its compensation needs */
} StepPhase;

/* Of a step with for_each; zeroes in any other state. */
typedef struct ItemCounts
{
	bool listed;
	int count;
	int passed; /* by the current op */
	int failed; /* of those, the ones that have been put away as failed */
} ItemCounts;

typedef struct StepState
{
	StepPhase phase;
	bool outstanding;   /* an attempt has begun and not ended */
	bool maybe_acted;   /* some attempt of the action has an unknown outcome */
	bool withdrawing;   /* the outstanding attempt's message has been asked back */
	bool late;          /* the outstanding attempt has been given more time */
	bool awaits_worker; /* the outstanding attempt is a job within its time; the caller sets it */
	bool lacks_result;  /* its compensation waits for the action to be repeated */
	int attempts;       /* of the current op */
	int forgiven;       /* attempts that do not count, as those before saga_retry() or this poll */
	int polls;          /* successes of the action whose results were not the awaited one */
	int32 sink_id;      /* that has the outstanding attempt; the caller's to keep */
	pg_uuid_t message;  /* the outstanding attempt's, or zeroes; the caller's too */

	/* Of the next attempt, or of the outstanding one's time-out; NEVER if it has none. */
	TimestampTz due_at;
	TimestampTz polling_since; /* 0 unless the step polls and has begun to */
	ItemCounts items;
} StepState;

typedef struct OpenItem
{
	int task;
	StepState state;
} OpenItem;

/* Has the items that are not open.  One that was never written is STEP_WAITING. */
typedef struct ItemStore
{
	StepState (*read)(struct ItemStore *store, int task);
	void (*write)(struct ItemStore *store, int task, const StepState *state);
	void (*all_acted)(struct ItemStore *store, int step); /* so the step has its result */
} ItemStore;

typedef struct Progression
{
	SagaState state;
	bool abort_wanted; /* but it hangs on the pivot's outcome */
	TimestampTz deadline;
	StepState *steps;
	bool awaits_lock; /* it is running, but begins no step before EVENT_LOCKED */
	OpenItem *open;   /* with room for the definition's max_open_items more than were stored */
	int open_count;
	ItemStore *store; /* NULL if no step has for_each */
} Progression;

/* A step or an open item.  An event can move an item's state, or put it away. */
typedef struct Task
{
	int id;
	const Step *step;
	StepState *state;
	int place;
} Task;

/* Its state is NULL past the last. */
static inline Task
task_at(const Definition *definition, const Progression *saga, int place)
{
	int open = place - definition->step_count;

	if (open < 0)
		return (Task){place, &definition->steps[place], &saga->steps[place], place};
	if (open >= saga->open_count)
		return (Task){NO_STEP};
	return (Task){saga->open[open].task, step_of(definition, saga->open[open].task),
				  &saga->open[open].state, place};
}

#define foreach_task(task, definition, saga)                                                       \
	for (Task task = task_at(definition, saga, 0); (task).state;                                   \
		 (task) = task_at(definition, saga, (task).place + 1))

typedef enum EventKind
{
	EVENT_TICK, /* time has passed */
	EVENT_STARTED,
	EVENT_SKIPPED,
	EVENT_SUCCEEDED,
	EVENT_REFUSED,
	EVENT_FAILED,  /* with no effect */
	EVENT_UNKNOWN, /* it may have had its effect */
	EVENT_CANCEL,
	EVENT_RETRY,
	EVENT_RESOLVE,
	EVENT_COMMIT, /* the application has decided, whatever attempts are under way */
	EVENT_ROLLBACK,
	EVENT_WITHDRAWING,
	EVENT_ADVANCE, /* the waits that are under way, and the deadline, are shortened */
	EVENT_ABANDON,
	EVENT_UPGRADE, /* follows machine_carry_over() */
	EVENT_POLLED,  /* an action has succeeded, but its result is not the awaited one */
	EVENT_LOCKED,  /* the saga has got the lock that it was started with */
	EVENT_LISTED,  /* a step with for_each has found its items */
} EventKind;

#define ANY_ATTEMPT 0

typedef struct Event
{
	EventKind kind;
	TimestampTz now;
	int step;
	Op op;
	int attempt;
	TimestampTz due_at; /* of a start: its time-out.  Of a failure: the next attempt. */
	int max_attempts;   /* of a failure */
	bool maybe_acted;   /* of a refusal: the request may have arrived twice */
	Duration by;        /* of an advance */
	bool is_last;       /* of a poll: the step gives up, whatever the time */
	int item_count;     /* of a listing */
	bool forgiven;      /* of a failure: it does not count towards max_attempts */
} Event;

typedef enum CommandKind
{
	COMMAND_NONE,
	COMMAND_START,    /* answer with EVENT_STARTED, EVENT_SKIPPED or EVENT_LISTED */
	COMMAND_TIME_OUT, /* an outstanding attempt is due; end it, or start it again with a new time */
	COMMAND_WITHDRAW, /* ask an attempt's message back, and answer with EVENT_WITHDRAWING */
} CommandKind;

typedef struct Command
{
	CommandKind kind;
	int step;
	Op op;
	int attempt;
} Command;

extern const char *const saga_state_names[];
extern const char *const event_names[];

static inline bool
saga_has_ended(SagaState state)
{
	return state == SAGA_COMPLETED || state == SAGA_COMPENSATED || state == SAGA_ABANDONED;
}

static inline bool
saga_needs_person(SagaState state)
{
	return state == SAGA_COMPENSATION_FAILED || state == SAGA_STUCK;
}

extern void machine_start(const Definition *definition, Progression *saga, TimestampTz now);
extern void machine_await_lock(const Definition *definition, Progression *saga);

/* Returns false, and changes nothing, if the event is stale or does not apply. */
extern bool machine_apply(const Definition *definition, Progression *saga, const Event *event);
extern Command machine_next(const Definition *definition, const Progression *saga, TimestampTz now);
extern TimestampTz machine_wake_at(const Definition *definition, const Progression *saga);
extern TimestampTz machine_due_at(const Definition *definition, const Progression *saga,
								  bool of_functions);
extern bool machine_deadline_applies(const Definition *definition, const Progression *saga);
extern bool machine_has_given_up(const Definition *definition, const Progression *saga);
extern bool machine_is_consistent(const Definition *definition, const Progression *saga);
extern bool machine_is_retrying(const Definition *definition, const Progression *saga);
extern TimestampTz machine_late_from(const Definition *definition, const Progression *saga,
									 TimestampTz now);
extern bool machine_is_aborting(const Progression *saga);
extern bool machine_has_decided_to_confirm(const Definition *definition, const Progression *saga);
extern bool machine_only_goes_forward(const Definition *definition, const Progression *saga);
extern bool machine_holds_locks(const Definition *definition, const Progression *saga);
extern bool machine_has_branch(const Definition *definition, const Progression *saga);
extern Op machine_op_for_person(const Definition *definition, const Progression *saga);
extern int machine_step_that_may_hold_locks(const Definition *definition, const Progression *saga);
extern Duration machine_next_wait(const Definition *definition, const Progression *saga,
								  TimestampTz now);

extern const char *machine_objection_to_upgrade(const Definition *from, const Definition *to,
												const Progression *saga, int *step);
extern void machine_carry_over(const Definition *from, const Definition *to, Progression *saga,
							   StepState *steps);

/* The first gives NULL for an item that is not open, and the second then asks the store. */
extern StepState *machine_find_task(const Progression *saga, int task);
extern StepState machine_task_state(const Progression *saga, int task);

/* For a step's own state: whether its current op is one that its items do. */
extern bool step_makes_pass(const Step *step, const StepState *state);
extern Op step_current_op(const StepState *step);
extern TimestampTz step_gives_up_at(const Step *step, const StepState *state);
extern bool step_is_active(const StepState *step);
extern bool step_has_failed_at(const StepState *step, Op op);
extern bool step_is_at(const StepState *step, Op op);

#endif
