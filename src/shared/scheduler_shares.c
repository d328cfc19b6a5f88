/* The rules by which queues share the places for users' functions. */
#include "postgres.h"

#include "shared/scheduler_entries.h"
#include "util/settings.h"

/* One executor is left for the coordinator's own work, unless there are only one or two. */
static int
places_among(int executors)
{
	return Min(executors <= 2 ? Max(executors, 1) : executors - 1, setting_max_executors);
}

/* Whether the queue may have one more place, if one is free. */
bool
queue_is_within_share(const Queue *queue, int executors)
{
	int places = places_among(executors);
	int share = Max(places - 1, 1);
	int slow = 0;

	Assert(LWLockHeldByMe(&scheduler->lock));

	/* With two places, to keep one back would halve the rate of a queue that delays nobody. */
	if (places == 2 && queue->pace == PACE_QUICK)
		return true;
	if (queue->pace != PACE_SLOW)
		return queue->running < share;
	for (Queue *other = scheduler->queues; other < scheduler_end(); other++)
		slow += other->pace == PACE_SLOW ? other->running : 0;
	return slow < share;
}

bool
queue_is_admitted(const Queue *queue, int executors)
{
	if (!queue_runs_functions(queue->id))
		return true;

	int vacant = places_among(executors);

	for (Queue *other = scheduler->queues; other < scheduler_end(); other++)
		vacant -= other->running;
	if (OidIsValid(scheduler->next_in_line) && scheduler->next_in_line != queue->id.role)
		vacant--;
	return vacant > 0 && queue_is_within_share(queue, executors);
}
