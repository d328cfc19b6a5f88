#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "drivers/sql.h"
#include "saga/mail.h"
#include "saga/queues.h"
#include "worker/crash_marker.h"
#include "shared/jobs.h"
#include "shared/registry.h"
#include "shared/workers.h"
#include "util/settings.h"
#include "worker/pool.h"
#include "worker/sweep.h"

/* After this long without a pause, an executor may be holding up other work. */
#define BUSY_FOR_LONG MILLISECONDS(25)

/* An executor that has run this long makes way for a role that has none. */
#define FAIR_TURN MILLISECONDS(500)

/* For how long an executor that has nothing to do is kept. */
#define IDLE_BEFORE_LEAVING SECONDS(10)
#define IDLE_WHEN_CROWDED MILLISECONDS(25)

/* A crash loses the unflushed steps before the guilty one, which then could not be charged. */
#define CAREFUL_AFTER_CRASH SECONDS(10)

#define FIRST_START_PAUSE MILLISECONDS(500)
#define LONGEST_START_PAUSE SECONDS(30)

typedef struct Executor
{
	Oid role;
	bool interrupted; /* by us, so whatever it was running is not to blame */
	ExecutorSlotRef slot;
	BackgroundWorkerHandle *handle;
	Instant started_at;
} Executor;

typedef struct Owner
{
	Oid role;
	Demand demand;
	bool has_work;     /* a survey has found that not all that is due is dead entries */
	Instant served_at; /* when it was last given an executor */
	Instant not_before;
	Duration start_pause; /* while its executors cannot connect */
	List *crashes;        /* of AttemptId */
} Owner;

typedef struct Pool
{
	Executor executors[MAX_EXECUTORS + 1];
	int count;
	List *owners;
	bool survey_wanted;
	bool has_reaped; /* since the last survey */
	bool lacks_slot;
	Instant next_review_at;
	Instant careful_until;
} Pool;

static Pool pool = {.has_reaped = true};

static Owner *
owner_of(Oid role)
{
	ListCell *cell;

	foreach(cell, pool.owners)
		if (((Owner *) lfirst(cell))->role == role)
			return lfirst(cell);

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Owner *owner = palloc(sizeof(Owner));

	*owner = (Owner){role, {role, NEVER, .served_at = NEVER}};
	pool.owners = lappend(pool.owners, owner);
	MemoryContextSwitchTo(caller);
	return owner;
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
	List *activities = crash_marker_recover();
	ListCell *cell;

	foreach(cell, activities)
	{
		const Activity *activity = lfirst(cell);

		if (activity->sink_id != 0)
			sql_blame_for_crash(activity->sink_id, &activity->message);
		else
			note_crash(owner_of(activity->role), &activity->attempt);
		pool.careful_until = clock_now() + CAREFUL_AFTER_CRASH;
	}
}

static int
count_executors(Oid role)
{
	int count = 0;

	for (int i = 0; i < pool.count; i++)
		count += pool.executors[i].role == role;
	return count;
}

static int
count_staying(void)
{
	int count = 0;

	for (int i = 0; i < pool.count; i++)
		count += !executor_slot_status(pool.executors[i].slot).dismissed;
	return count;
}

static void
read_demands(void)
{
	List *demands = scheduler_demands(count_staying());
	ListCell *cell;

	foreach(cell, pool.owners)
		((Owner *) lfirst(cell))->demand = (Demand){.due_at = NEVER, .served_at = NEVER};
	foreach(cell, demands)
		owner_of(((Demand *) lfirst(cell))->role)->demand = *(Demand *) lfirst(cell);
	list_free_deep(demands);
}

/* Reads past dead entries and withdrawn jobs, which are not worth an executor. */
static bool
has_due_entry(WorkQueue queue)
{
	Look look;
	QueueReader reader;
	bool found;

	if (!scheduler_look_at(queue, &look))
		return false;
	if (queue.kind == QUEUE_JOBS)
		found = jobs_are_due(&look);
	else
	{
		queue_open(&reader, &look);
		found = queue_next(&reader) && queue_entry_is_due(&reader);
		queue_close(&reader);
	}
	scheduler_advance(&look);
	return found;
}

static void
survey_owner(Owner *owner)
{
	ListCell *cell;

	foreach(cell, owner->crashes)
		mail_crash(lfirst(cell), owner->role);
	list_free_deep(owner->crashes);
	owner->crashes = NIL;
	owner->has_work = false;
	if (count_executors(owner->role) > 0)
		return;

	List *queues = scheduler_due_queues(owner->role);

	foreach(cell, queues)
		owner->has_work = owner->has_work || has_due_entry(*(WorkQueue *) lfirst(cell));
}

void
pool_survey(void)
{
	ListCell *cell;

	sweep_step_if_due();
	read_demands();
	foreach(cell, pool.owners)
		survey_owner(lfirst(cell));
	pool.survey_wanted = pool.has_reaped = false;
}

bool
pool_wants_survey(void)
{
	return pool.survey_wanted || pool.has_reaped || sweep_is_urgent();
}

static void
clean_up_after(const Executor *executor, const ExecutorStatus *status, Instant now)
{
	Owner *owner = owner_of(executor->role);

	if (executor->interrupted)
	{
		jobs_fail(executor->role, executor->slot.index, JOB_NOT_RUN,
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

	AttemptId attempt;
	bool was_in_job =
		jobs_fail(executor->role, executor->slot.index, JOB_FAILED, "the executor was terminated");

	memcpy(&attempt, status->running, sizeof(attempt));
	if (attempt.number > 0)
		note_crash(owner, &attempt);
	else if (!was_in_job)
		owner->not_before = now + FIRST_START_PAUSE;
}

static void
reap(Instant now)
{
	for (int i = pool.count - 1; i >= 0; i--)
	{
		Executor *executor = &pool.executors[i];
		pid_t pid;

		if (GetBackgroundWorkerPid(executor->handle, &pid) != BGWH_STOPPED)
			continue;

		ExecutorStatus status = executor_slot_status(executor->slot);

		clean_up_after(executor, &status, now);
		scheduler_forget_reader(executor->slot.index);
		executor_slot_free(executor->slot);
		pfree(executor->handle);
		*executor = pool.executors[--pool.count];
		pool.has_reaped = true;
	}
}

static bool
pool_is_full(void)
{
	return pool.count > setting_max_executors;
}

/* Notes if there was no worker slot to be had, by the rule in shared/registry_slots.c. */
static bool
start_executor(Owner *owner, Instant now)
{
	Executor executor = {owner->role, .started_at = now};
	SlotDemand others = registry_slot_demand();
	ExecutorStatus status = {MyDatabaseId,       owner->role, jobs_handle(), scheduler_handle(),
							 pool.careful_until, NEVER,       NEVER};

	if (pool_is_full())
		return false;

	bool may_ask =
		pool.count == 0 || (!others.database_waits && pool.count <= others.fewest_executors);
	bool reserved = may_ask && executor_slot_reserve(&status, &executor.slot);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	bool started = reserved && workers_start_executor(executor.slot, &executor.handle);

	MemoryContextSwitchTo(caller);
	if (!started)
	{
		if (reserved)
			executor_slot_free(executor.slot);
		pool.lacks_slot = true;
		return false;
	}
	Assert(pool.count < (int) lengthof(pool.executors));
	pool.executors[pool.count++] = executor;
	owner->served_at = now;
	return true;
}

static bool
is_idle(const ExecutorStatus *status)
{
	return status->connected && status->busy_since == NEVER;
}

/* Dismisses an idle executor at once, or else the last to have had its turn. */
static void
make_room(Instant now)
{
	const Executor *chosen = NULL;

	for (int i = 0; i < pool.count; i++)
	{
		const Executor *executor = &pool.executors[i];
		ExecutorStatus status = executor_slot_status(executor->slot);

		if (status.dismissed)
			continue;
		if (is_idle(&status) || (!chosen && (count_executors(executor->role) > 1 ||
											 now >= executor->started_at + FAIR_TURN)))
			chosen = executor;
	}
	if (chosen)
		executor_slot_dismiss(chosen->slot);
}

/* Its slot is of more use to a role whose own executors are all busy. */
static void
dismiss_idle_stranger(Oid role)
{
	for (int i = 0; i < pool.count; i++)
	{
		ExecutorStatus status = executor_slot_status(pool.executors[i].slot);

		if (pool.executors[i].role != role && is_idle(&status) && !status.dismissed)
		{
			executor_slot_dismiss(pool.executors[i].slot);
			return;
		}
	}
}

/* Lets idle executors go, and busy ones too while the database has more than its share of slots. */
static void
give_slots_back(Instant now)
{
	SlotDemand others = registry_slot_demand();
	int staying = count_staying();
	int share = others.database_waits ? 1 : Min(others.fewest_executors, setting_max_executors) + 1;
	bool wanted = others.database_waits || others.fewest_executors < PG_INT32_MAX;

	for (int i = pool.count - 1; i >= 0; i--)
	{
		ExecutorStatus status = executor_slot_status(pool.executors[i].slot);
		bool is_spare = owner_of(pool.executors[i].role)->demand.due_at <= now;
		Duration patience = others.database_waits || (wanted && staying > 1) ? IDLE_WHEN_CROWDED
																			 : IDLE_BEFORE_LEAVING;

		if (!status.dismissed && is_idle(&status) && !is_spare &&
			now - patience >= status.worked_at)
		{
			executor_slot_dismiss(pool.executors[i].slot);
			staying--;
		}
	}
	if (staying > share)
		make_room(now);
}

/* If work waits for the role's executors, wakes one that sleeps or else starts another. */
static void
add_help(Owner *owner, Instant now)
{
	int idle = 0;
	int stuck = 0;
	int starting = 0;

	for (int i = 0; i < pool.count; i++)
	{
		ExecutorStatus status = executor_slot_status(pool.executors[i].slot);

		if (pool.executors[i].role != owner->role)
			continue;
		idle += is_idle(&status) && !status.dismissed;
		stuck += status.busy_since < now - BUSY_FOR_LONG;
		starting += !status.connected;
	}
	if (owner->demand.admitted && idle > 0)
		(void) executor_slots_wake(owner->role);
	else if (owner->demand.admissible && starting == 0 &&
			 (!owner->demand.admitted || stuck == count_executors(owner->role)) &&
			 !start_executor(owner, now) && owner->demand.admitted)
		dismiss_idle_stranger(owner->role);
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
	Instant next = NEVER;
	bool short_of_room = false;
	ListCell *cell;

	list_sort(pool.owners, longest_unserved_first);
	foreach(cell, pool.owners)
	{
		Owner *owner = lfirst(cell);
		Instant due_at = Max(owner->demand.due_at, owner->not_before);

		if (count_executors(owner->role) > 0)
			continue;
		if (due_at > now)
			next = Min(next, due_at);
		else if (!owner->has_work)
			pool.survey_wanted = true;
		else if (short_of_room || !start_executor(owner, now))
		{
			short_of_room |= owner->demand.admitted;
			next = Min(next, pool.next_review_at);
		}
	}

	if (review && short_of_room)
		make_room(now);
	else if (review)
		foreach(cell, pool.owners)
			if (((Owner *) lfirst(cell))->not_before <= now &&
				count_executors(((Owner *) lfirst(cell))->role) > 0)
				add_help(lfirst(cell), now);
	return next;
}

/* An executor that ends a function takes its place again, which could shut other roles out. */
static Oid
role_next_in_line(Instant now)
{
	Instant longest_since = now - FAIR_TURN / 2;
	Oid role = InvalidOid;
	ListCell *cell;

	foreach(cell, pool.owners)
	{
		const Owner *owner = lfirst(cell);

		if (owner->demand.served_at < longest_since && owner->start_pause == 0)
		{
			longest_since = owner->demand.served_at;
			role = owner->role;
		}
	}
	return role;
}

static Instant
tend_working(bool review)
{
	if (review && scheduler_take_loss())
	{
		sweep_restart();
		jobs_announce_all();
	}
	read_demands();

	Instant now = clock_now();

	if (review)
	{
		give_slots_back(now);
		scheduler_review(role_next_in_line(now),
						 count_staying() < pool.count && registry_is_crowded());
	}

	/* Until the survey, a step that has killed its executor would be run again uncounted. */
	if (pool.has_reaped)
		return NEVER;
	if (review || pool.count == 0)
		pool.lacks_slot = false;
	return staff_owners(now, review);
}

Instant
pool_tend(bool may_work)
{
	Instant now = clock_now();
	bool review = now >= pool.next_review_at;
	Instant next = NEVER;

	reap(now);
	if (review)
		pool.next_review_at = now + BUSY_FOR_LONG;
	if (may_work)
		next = tend_working(review);
	else if (pool.count > 0)
	{
		for (int i = 0; i < pool.count; i++)
			executor_slot_dismiss(pool.executors[i].slot);
		scheduler_review(InvalidOid, registry_is_crowded());
	}
	pool.lacks_slot &= may_work;
	registry_publish_executors(pool.count, pool.lacks_slot);
	return pool.count > 0 ? Min(next, pool.next_review_at) : next;
}

int
pool_size(void)
{
	return pool.count;
}

/* When there is next something for executors to do, as far as is known. */
Instant
pool_next_work_at(void)
{
	Instant next = pool.count > 0 || pool_wants_survey() ? 0 : scheduler_loss_at();
	ListCell *cell;

	read_demands();
	foreach(cell, pool.owners)
		next = Min(next, Max(((Owner *) lfirst(cell))->demand.due_at,
							 ((Owner *) lfirst(cell))->not_before));
	return next;
}

/* Ends the executors, and with them any function that holds up DROP EXTENSION. */
void
pool_interrupt(void)
{
	for (int i = 0; i < pool.count; i++)
	{
		pool.executors[i].interrupted = true;
		TerminateBackgroundWorker(pool.executors[i].handle);
	}
	pool.has_reaped =
		true; /* a survey needs the lock, so none starts before the outcome is known */
}

/* No executor may outlive its dispatcher, or it would be in the way of DROP DATABASE. */
void
pool_terminate(void)
{
	for (int i = 0; i < pool.count; i++)
	{
		crash_marker_discard(pool.executors[i].slot.index);
		executor_slot_free(pool.executors[i].slot);
		TerminateBackgroundWorker(pool.executors[i].handle);
	}
}
