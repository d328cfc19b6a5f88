#include "postgres.h"

#include "delivery/parking.h"
#include "delivery/spill.h"
#include "log/fence.h"

#define CHECK_INTERVAL MILLISECONDS(100)

/* At a higher rate the log is read through faster than it could be parked. */
#define SLOW_RATE 1000

#define HANGING SECONDS(1)

Instant
spill_wanted_at(Sink *sink)
{
	bool starved = !sink->locked && !sink_is_stalled(sink) && dlist_is_empty(&sink->window.ready) &&
				   sink->channel->in_flight < sink->channel->config.concurrency &&
				   sink->reader.ordinal < fence_sendable() &&
				   !sink_has_room(sink, sink->window.log_count, 0.5);

	return starved ? sink->parking.spill_checked_at + CHECK_INTERVAL : NEVER;
}

/* Unless something else has got through since, it is the sink that hangs and not the key. */
static bool
is_in_the_way(const Sink *sink, const Delivery *first, Instant now)
{
	return first->queue->length > sink->window.log_count / 4 ||
		   (first->sent_at + HANGING < now && first->sent_at < sink->last_success_at);
}

void
spill_slow_keys(Sink *sink, Instant now)
{
	double seconds = (double) (now - sink->parking.spill_checked_at) / USECS_PER_SEC;
	double rate = (double) (sink->progress.delivered - sink->parking.delivered_at_check) / seconds;
	bool measured = now - sink->parking.spill_checked_at < 2 * CHECK_INTERVAL;
	List *slow = NIL;
	dlist_iter each;
	ListCell *cell;

	sink->parking.spill_checked_at = now;
	sink->parking.delivered_at_check = sink->progress.delivered;
	if (!measured || rate >= SLOW_RATE)
		return;

	dlist_foreach(each, &sink->window.from_log)
	{
		Delivery *delivery = dlist_container(Delivery, member, each.cur);

		if (delivery->state == DELIVERY_IN_FLIGHT && delivery->queue &&
			is_in_the_way(sink, delivery, now))
			slow = lappend(slow, delivery->queue);
	}
	foreach(cell, slow)
		parking_move_waiting(sink, lfirst(cell));
}
