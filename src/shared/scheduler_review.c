/* The leader's side of the scheduler: which roles need executors, and which functions yield. */
#include "postgres.h"

#include "miscadmin.h"

#include "shared/scheduler_entries.h"
#include "util/settings.h"

/* After this many reviews without a turn, a queue is waiting, and then it is getting nowhere. */
#define REVIEWS_UNTIL_WAITING 2
#define REVIEWS_UNTIL_URGENT 8

static Demand *
demand_of(List **demands, Oid role)
{
	ListCell *cell;

	foreach(cell, *demands)
		if (((Demand *) lfirst(cell))->role == role)
			return lfirst(cell);

	Demand *demand = palloc(sizeof(Demand));

	*demand = (Demand){role, NEVER, .served_at = NEVER};
	*demands = lappend(*demands, demand);
	return demand;
}

/* Takes the number of executors that the database now has, and returns a list of Demand. */
List *
scheduler_demands(int executors)
{
	Now now = scheduler_lock();
	List *demands = NIL;

	scheduler->executors = executors;
	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
	{
		Demand *demand = demand_of(&demands, queue->id.role);

		demand->due_at = Min(demand->due_at, queue_wanted_at(queue, now));
		if (queue_due_at(queue, now) > now.steady)
			continue;
		demand->admitted |= queue_is_admitted(queue, executors);
		demand->admissible |= queue_is_admitted(queue, setting_max_executors + 1);
		if (queue_runs_functions(queue->id) && queue_is_within_share(queue, executors))
			demand->served_at = Min(demand->served_at, queue->served_at);
	}
	scheduler_unlock();
	return demands;
}

/* Returns a list of WorkQueue. */
List *
scheduler_due_queues(Oid role)
{
	Now now = scheduler_lock();
	List *due = NIL;

	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
	{
		if (queue->id.role == role && queue_due_at(queue, now) <= now.steady)
			due = lappend(due, memcpy(palloc(sizeof(WorkQueue)), &queue->id, sizeof(WorkQueue)));
	}
	scheduler_unlock();
	return due;
}

/* A queue that has its full share gains only from an executor that one of its own gives back. */
static Pressure
pressure_on(const Reader *reader)
{
	Pressure pressure = PRESSURE_NONE;

	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
	{
		bool is_own = queues_equal(queue->id, reader->queue);

		if (queue->reviews_unserved == 0 || (!is_own && queue_runs_functions(queue->id) &&
											 !queue_is_within_share(queue, scheduler->executors)))
			continue;
		if (queue->reviews_unserved >= REVIEWS_UNTIL_URGENT)
			return PRESSURE_URGENT;
		if (queue->reviews_unserved >= REVIEWS_UNTIL_WAITING ||
			(is_own && !queue_is_admitted(queue, scheduler->executors)))
			pressure = PRESSURE_SOME;
	}
	return pressure;
}

/* An empty queue is remembered for a while, for the sake of its pace and its turn. */
static bool
is_obsolete(const Queue *queue, Now now)
{
	return queue->running == 0 && queue_wanted_at(queue, now) == NEVER &&
		   queue->served_at < now.steady - SECONDS(60);
}

/* The leader calls this at short intervals.  "leaving" says that worker slots are wanted back. */
void
scheduler_review(Oid next_in_line, bool leaving)
{
	Now now = scheduler_lock();

	scheduler->next_in_line = next_in_line;
	for (int i = scheduler->queue_count - 1; i >= 0; i--)
	{
		Queue *queue = &scheduler->queues[i];
		bool due = queue_due_at(queue, now) <= now.steady;

		queue->reviews_unserved = due ? Min(queue->reviews_unserved + 1, REVIEWS_UNTIL_URGENT) : 0;
		if (is_obsolete(queue, now))
			*queue = scheduler->queues[--scheduler->queue_count];
	}
	for (int slot = 0; slot < max_worker_processes; slot++)
	{
		Reader *reader = &scheduler->readers[slot];

		if (reader->has_place && now.steady > reader->began_at + SLOW_FUNCTION)
			scheduler_find(reader->queue)->pace = PACE_SLOW;
		if (OidIsValid(reader->queue.role))
			reader->pressure = leaving ? PRESSURE_URGENT : pressure_on(reader);
	}
	scheduler_unlock();
}
