#include "postgres.h"

#include "utils/memutils.h"

#include "drivers/sql.h"
#include "saga/mail.h"
#include "saga/queues.h"
#include "shared/black_box.h"
#include "shared/jobs.h"
#include "shared/registry.h"
#include "shared/workers.h"
#include "util/settings.h"
#include "worker/crew.h"
#include "worker/pool.h"

/* After this long without a pause, an executor may be holding up other work. */
#define BUSY_FOR_LONG MILLISECONDS(25)

/* An executor that has run this long makes way for a role that has none. */
#define FAIR_TURN MILLISECONDS(500)

/* A crash loses the unflushed steps before the guilty one, which then could not be charged. */
#define CAREFUL_AFTER_CRASH SECONDS(10)

#define FIRST_START_PAUSE MILLISECONDS(500)
#define LONGEST_START_PAUSE SECONDS(30)

typedef struct Executor
{
	Oid role;
	bool interrupted; /* by us, so whatever it was running is not to blame */
	SeatRef seat;
	BackgroundWorkerHandle *handle;
	Instant started_at;
} Executor;

typedef struct Owner
{
	Oid role;
	Instant sagas_due_at;
	Instant served_at; /* when it was last given an executor */
	Instant not_before;
	Duration start_pause; /* while its executors cannot connect */
	List *crashes;        /* of AttemptId */
} Owner;

static Executor executors[MAX_EXECUTORS];
static int executor_count;
static List *owners;
static bool survey_wanted = true;
static Instant next_review_at;
static Instant careful_until;

static Owner *
owner_of(Oid role)
{
	ListCell *cell;

	foreach(cell, owners)
		if (((Owner *) lfirst(cell))->role == role)
			return lfirst(cell);

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Owner *owner = palloc(sizeof(Owner));

	*owner = (Owner){role, NEVER};
	owners = lappend(owners, owner);
	MemoryContextSwitchTo(caller);
	return owner;
}

static void
note_due(Oid role, TimestampTz due_at)
{
	Owner *owner = owner_of(role);
	Instant at = clock_from_wall(due_at);

	owner->sagas_due_at = Min(owner->sagas_due_at, at);
}

static void
note_crash(Owner *owner, const AttemptId *attempt)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	owner->crashes =
		lappend(owner->crashes, memcpy(palloc(sizeof(AttemptId)), attempt, sizeof(AttemptId)));
	MemoryContextSwitchTo(caller);
}

void
pool_recover(void)
{
	List *activities = black_box_recover();
	ListCell *cell;

	foreach(cell, activities)
	{
		const Activity *activity = lfirst(cell);

		if (activity->sink_id != 0)
			sql_blame_for_crash(activity->sink_id, &activity->message);
		else
			note_crash(owner_of(activity->role), &activity->attempt);
		careful_until = clock_now() + CAREFUL_AFTER_CRASH;
	}
}

void
pool_survey(void)
{
	ListCell *cell;
	ListCell *crash;

	foreach(cell, owners)
	{
		Owner *owner = lfirst(cell);

		foreach(crash, owner->crashes)
			mail_crash(lfirst(crash), owner->role);
		list_free_deep(owner->crashes);
		owner->crashes = NIL;
		owner->sagas_due_at = NEVER;
	}
	queues_survey(note_due);
	survey_wanted = false;
}

bool
pool_wants_survey(void)
{
	return survey_wanted;
}

static void
clean_up_after(const Executor *executor, const SeatStatus *status, Instant now)
{
	Owner *owner = owner_of(executor->role);

	if (executor->interrupted)
	{
		jobs_fail(executor->role, executor->seat.index, JOB_NOT_RUN,
				  "the extension was about to be dropped");
		return;
	}
	if (!status->connected)
	{
		owner->start_pause =
			Min(Max(owner->start_pause * 2, FIRST_START_PAUSE), LONGEST_START_PAUSE);
		owner->not_before = now + owner->start_pause;
		jobs_fail(executor->role, -1, JOB_NOT_RUN,
				  "no executor could connect as the sink's owner; see the server log");
		return;
	}
	owner->start_pause = 0;
	if (status->left_in_order)
		return;

	bool was_in_job =
		jobs_fail(executor->role, executor->seat.index, JOB_FAILED, "the executor was terminated");

	if (status->running.number > 0)
		note_crash(owner, &status->running);
	else if (!was_in_job)
		owner->not_before = now + FIRST_START_PAUSE;
}

static void
reap(Instant now)
{
	for (int i = executor_count - 1; i >= 0; i--)
	{
		Executor *executor = &executors[i];
		pid_t pid;

		if (GetBackgroundWorkerPid(executor->handle, &pid) != BGWH_STOPPED)
			continue;

		SeatStatus status = seat_status(executor->seat);

		clean_up_after(executor, &status, now);
		seat_free(executor->seat);
		pfree(executor->handle);
		*executor = executors[--executor_count];
		survey_wanted = true;
	}
}

static bool
start_executor(Owner *owner, Instant now)
{
	Executor executor = {owner->role, .started_at = now};

	if (executor_count >= setting_max_executors ||
		!seat_reserve(owner->role, jobs_handle(), careful_until, &executor.seat))
		return false;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	bool started = workers_start_executor(executor.seat, &executor.handle);

	MemoryContextSwitchTo(caller);
	if (!started)
	{
		seat_free(executor.seat);
		return false;
	}
	executors[executor_count++] = executor;
	owner->served_at = now;
	return true;
}

static int
count_executors(Oid role)
{
	int count = 0;

	for (int i = 0; i < executor_count; i++)
		count += executors[i].role == role;
	return count;
}

/* One that is idle or has company goes at once, and any other when it has had its turn. */
static void
make_room(Instant now)
{
	const Executor *chosen = NULL;

	if (executor_count < setting_max_executors)
		registry_ask_for_room();
	for (int i = 0; i < executor_count; i++)
	{
		const Executor *executor = &executors[i];
		SeatStatus status = seat_status(executor->seat);
		bool idle = status.connected && status.busy_since == NEVER;

		if (status.dismissed)
			continue;
		if (idle || (!chosen && (count_executors(executor->role) > 1 ||
								 now >= executor->started_at + FAIR_TURN)))
			chosen = executor;
	}
	if (chosen)
		seat_dismiss(chosen->seat);
}

/* Wakes a sleeping executor of the role, or else starts one, if another may be holding work up. */
static void
add_help(Owner *owner, Instant now)
{
	int stuck = 0;

	for (int i = 0; i < executor_count; i++)
		stuck += executors[i].role == owner->role &&
				 seat_status(executors[i].seat).busy_since < now - BUSY_FOR_LONG;
	if (stuck == 0)
		return;
	if (stuck < count_executors(owner->role))
		seats_announce(owner->role, NULL);
	else if (!registry_is_crowded() && !start_executor(owner, now) &&
			 executor_count < setting_max_executors && crew_has_followers())
		registry_ask_for_room(); /* followers only add speed */
}

static int
longest_unserved_first(const ListCell *a, const ListCell *b)
{
	Instant left = ((Owner *) lfirst(a))->served_at;
	Instant right = ((Owner *) lfirst(b))->served_at;

	return (left > right) - (left < right);
}

/* Returns when an owner that has no executor will need one, or should try again. */
static Instant
staff_owners(Instant now, bool review)
{
	int waiting;
	List *with_jobs = jobs_waiting_roles(&waiting);
	Instant next = NEVER;
	bool short_of_room = false;
	ListCell *cell;

	foreach(cell, with_jobs)
		owner_of(lfirst_oid(cell));
	list_sort(owners, longest_unserved_first);
	foreach(cell, owners)
	{
		Owner *owner = lfirst(cell);
		Instant due_at = Max(list_member_oid(with_jobs, owner->role) ? 0 : owner->sagas_due_at,
							 owner->not_before);

		if (count_executors(owner->role) > 0)
			continue;
		if (due_at > now)
			next = Min(next, due_at);
		else if (short_of_room || !start_executor(owner, now))
			short_of_room = true;
	}

	if (review && short_of_room)
		make_room(now);
	else if (review)
		foreach(cell, owners)
			if (((Owner *) lfirst(cell))->not_before <= now)
				add_help(lfirst(cell), now);
	return short_of_room ? next_review_at : next;
}

Instant
pool_tend(bool may_work)
{
	Instant now = clock_now();
	bool review = now >= next_review_at;

	seats_attach();
	reap(now);
	if (review)
		next_review_at = now + BUSY_FOR_LONG;
	if (!may_work)
	{
		for (int i = 0; i < executor_count; i++)
			seat_dismiss(executors[i].seat);
		return NEVER;
	}

	/* Until the survey, a step that has killed its executor would be run again uncounted. */
	Instant next = survey_wanted ? NEVER : staff_owners(now, review);

	return executor_count > 0 ? Min(next, next_review_at) : next;
}

bool
pool_is_empty(void)
{
	return executor_count == 0;
}

/* When there is next something for executors to do, as far as is known. */
Instant
pool_next_work_at(void)
{
	Instant next = executor_count > 0 || survey_wanted ? 0 : NEVER;
	ListCell *cell;

	foreach(cell, owners)
		next = Min(next, Max(((Owner *) lfirst(cell))->sagas_due_at,
							 ((Owner *) lfirst(cell))->not_before));
	return next;
}

/* Ends the executors, and with them any function that holds up DROP EXTENSION. */
void
pool_interrupt(void)
{
	for (int i = 0; i < executor_count; i++)
	{
		executors[i].interrupted = true;
		TerminateBackgroundWorker(executors[i].handle);
	}
	survey_wanted = true; /* which needs the lock, so none starts before the outcome is known */
}

/* No executor may outlive its dispatcher, or it would be in the way of DROP DATABASE. */
void
pool_terminate(void)
{
	for (int i = 0; i < executor_count; i++)
	{
		black_box_discard(executors[i].seat.index);
		seat_free(executors[i].seat);
		TerminateBackgroundWorker(executors[i].handle);
	}
}
