#include "postgres.h"

#include "delivery/alarms.h"
#include "delivery/alerts.h"
#include "delivery/assign.h"
#include "delivery/channel.h"
#include "delivery/delivery.h"
#include "delivery/feed.h"
#include "delivery/lookahead.h"
#include "delivery/next_round.h"
#include "delivery/parking.h"
#include "delivery/progress.h"
#include "delivery/reload.h"
#include "delivery/retention.h"
#include "delivery/retries.h"
#include "delivery/send.h"
#include "delivery/withdrawals.h"
#include "log/sequencer.h"

/* A committing transaction wakes us just before it releases its locks. */
#define LOCKED_SINK_POLL MILLISECONDS(10)

static int busy_sinks; /* as of the last round */

static bool
must_evict_window(Sink *sink)
{
	if (sink->window.log_count == 0 || !sink_may_pin_log(sink))
		return false;

	const Delivery *oldest = dlist_head_element(Delivery, member, &sink->window.from_log);

	return (oldest->restored ? 1 : oldest->ordinal) <= retention_evict_through();
}

/* Both loading and feeding decide by the parked rows, so those are brought up to date first. */
static void
prepare_to_feed(Sink *sink, Instant now)
{
	if (must_evict_window(sink))
	{
		channel_recall(sink);
		parking_evict_window(sink);
	}
	parking_record(sink);
	if (lookahead_wanted_at(sink) <= now)
		lookahead_run(sink, now);
	parking_record(sink);
	if (retries_wanted_at(sink) <= now)
		retries_load(sink);
}

static void
save_if_due(Sink *sink, DeliveryRound round, Instant now)
{
	parking_record(sink);
	if (round.review)
	{
		parking_review(sink);
		alerts_report_dead_letters(sink, false, now);
		alarms_review(sink);
	}
	if (!round.take_more || assign_can_release(sink))
		alerts_report_dead_letters(sink, true, now);
	alarms_sound(sink);
	if (sink->status.must_save || assign_can_release(sink) ||
		(round.save_all && sink->status.changed) || progress_wanted_at(sink) <= now)
		progress_save(sink, now);
}

static void
tend_channel(Sink *sink, DeliveryRound round, Instant now)
{
	if (round.review)
		channel_review(sink, now);
	if (!sink_has_consumers(sink) || sink->locked)
		return;
	sink->channel->config.driver->collect(sink->channel->connection);
	if (!round.take_more)
		channel_recall(sink);
}

/* Runs in a transaction that has called sinks_lock(). */
void
delivery_run_round(DeliveryRound round)
{
	Instant now = clock_now();

	for (int i = 0; i < list_length(all_sinks); i++)
		tend_channel(sink_at(i), round, now);
	if (round.take_more)
	{
		for (int i = 0; i < list_length(all_sinks); i++)
			if (!sink_at(i)->locked)
				prepare_to_feed(sink_at(i), now);
		feed_sinks();
	}
	parking_end_lookups();

	bool withdrawals_wait = round.take_more && withdrawals_serve();

	next_round_reset(round.take_more);
	if (assign_awaits_lock() || withdrawals_wait)
		next_round_want_by(now + LOCKED_SINK_POLL);
	busy_sinks = 0;
	for (int i = 0; i < list_length(all_sinks); i++)
	{
		Sink *sink = sink_at(i);

		if (sink->locked)
			next_round_want_by(now + LOCKED_SINK_POLL);
		else
			save_if_due(sink, round, now);
		channel_close_drained(sink);
		send_consider(sink);
		busy_sinks += !window_is_empty(&sink->window) && !sink_is_stopped(sink);
	}
	for (int i = list_length(all_sinks) - 1; i >= 0; i--)
		if (assign_can_release(sink_at(i)))
		{
			assign_release(sink_at(i));
			unload_sink(sink_at(i));
		}
	alerts_enqueue();
	for (int i = 0; i < list_length(all_sinks); i++)
	{
		/* Parked rows never commit without the progress that goes with them. */
		Assert(sink_at(i)->locked || !sink_at(i)->status.must_save);
		next_round_consider(sink_at(i));
	}
}

Instant
delivery_round_wanted_at(void)
{
	return next_round_at();
}

/* The probes of a sink that is down are not worth waiting for, nor are consumers. */
int
delivery_in_flight(void)
{
	int count = 0;

	for (int i = 0; i < list_length(all_sinks); i++)
	{
		const Sink *sink = sink_at(i);
		ListCell *cell;

		if (sink_has_consumers(sink))
			continue;
		count += sink->channel && !breaker_is_down(&sink->breaker) ? sink->channel->in_flight : 0;
		foreach(cell, sink->channels.retired)
			count += ((Channel *) lfirst(cell))->in_flight;
	}
	return count;
}

/* When some sink will next have something to send, if nothing more is enqueued. */
Instant
delivery_next_work_at(void)
{
	Instant next = withdrawals_are_expected() ? 0 : NEVER;

	for (int i = 0; i < list_length(all_sinks); i++)
	{
		const Sink *sink = sink_at(i);
		bool has_backlog = !window_is_empty(&sink->window) || sink->locked ||
						   sink->reader.ordinal < sequencer_last_chunk()->last_ordinal;
		Instant due_at = has_backlog || sink->window.freed_parked_key ? 0 : sink->parking.due_at;
		Instant allowed_at = breaker_allows_at(&sink->breaker, false);

		if (!sink_is_stopped(sink))
			next = Min(next, Max(due_at, allowed_at));
	}
	return next;
}

/* For a dispatcher that is exiting, in whatever way. */
void
delivery_leave_marks(void)
{
	for (int i = 0; i < list_length(all_sinks); i++)
		progress_leave_mark(sink_at(i));
}

/* For pg_stat_activity. */
const char *
delivery_describe(void)
{
	return busy_sinks == 0 ? "waiting for messages"
						   : psprintf("delivering to %d sink(s)", busy_sinks);
}
