#include "postgres.h"

#include "delivery/parking.h"
#include "delivery/scout.h"
#include "delivery/spill.h"
#include "log/fence.h"

#define CHECK_INTERVAL MILLISECONDS(100)

/* At a higher rate the log is read through faster than it could be parked. */
#define SLOW_RATE 1000

static bool
is_starved(Sink *sink)
{
	return !sink_is_stalled(sink) && dlist_is_empty(&sink->window.ready) &&
		   sink->channel->in_flight < sink->channel->config.concurrency &&
		   sink->reader.ordinal < fence_sendable() &&
		   !sink_has_room(sink, sink->window.log_count, 0.5);
}

/* The breaker is open, and all that could be probed with has failed already. */
static bool
lacks_probe(Sink *sink)
{
	if (sink_is_stopped(sink) || sink->reader.stopped_by == NEVER ||
		sink->breaker.state == BREAKER_CLOSED)
		return false;
	if (sink->breaker.state != BREAKER_FAILING)
		return window_is_empty(&sink->window);
	return dlist_is_empty(&sink->window.ready) ||
		   !delivery_is_untried(dlist_tail_element(Delivery, in_line, &sink->window.ready));
}

Instant
spill_wanted_at(Sink *sink)
{
	if (sink->locked)
		return NEVER;
	if (!is_starved(sink))
		return lacks_probe(sink) && scout_can_look(sink) ? 0 : NEVER;
	return sink->parking.is_slow && scout_can_look(sink)
			   ? 0
			   : sink->parking.spill_checked_at + CHECK_INTERVAL;
}

static void
measure_rate(Sink *sink, Instant now)
{
	Duration elapsed = now - sink->parking.spill_checked_at;
	int64 delivered = sink->progress.delivered - sink->parking.delivered_at_check;

	if (elapsed < CHECK_INTERVAL)
		return;
	sink->parking.is_slow =
		elapsed < 2 * CHECK_INTERVAL && SECONDS(delivered) < SLOW_RATE * elapsed;
	sink->parking.spill_checked_at = now;
	sink->parking.delivered_at_check = sink->progress.delivered;
}

/* There are fewer keys than the sink could send at once, so some have more than this share. */
static void
park_long_queues(Sink *sink)
{
	int fair_share = sink->window.log_count / sink->channel->config.concurrency;
	List *long_queues = NIL;
	dlist_iter each;
	ListCell *cell;

	dlist_foreach(each, &sink->window.from_log)
	{
		Delivery *delivery = dlist_container(Delivery, member, each.cur);

		if (delivery->state == DELIVERY_IN_FLIGHT && delivery->queue &&
			delivery->queue->length > fair_share)
			long_queues = lappend(long_queues, delivery->queue);
	}
	foreach(cell, long_queues)
		parking_move_waiting(sink, lfirst(cell));
}

/* The sink's verdicts must have been recorded. */
void
spill_if_worthwhile(Sink *sink, Instant now)
{
	bool starved = is_starved(sink);

	if (starved)
	{
		measure_rate(sink, now);
		scout_turn_back_if_due(sink, now);
	}
	if ((!starved || sink->parking.is_slow) && scout_can_look(sink))
		scout_look(sink);
	if (starved && sink->parking.is_slow && scout_has_found(sink))
		park_long_queues(sink);
}
