#include "postgres.h"

#include "delivery/alerts.h"
#include "delivery/calls.h"
#include "delivery/parking.h"
#include "delivery/progress.h"
#include "delivery/send.h"
#include "log/fence.h"

/* Thousands of sinks with a backlog, each at its own limit, would swamp us and time out. */
#define SHARED_CONCURRENCY 2048

#define STANDBY_POLL MILLISECONDS(2)

void (*send_on_change)(Sink *sink);

/* Sinks with ready messages; thousands of idle ones cost the event loop nothing. */
static dlist_head sending = DLIST_STATIC_INIT(sending);
static uint64 finished;
static int concurrency_share;

void
send_consider(Sink *sink)
{
	if (sink->sending || dlist_is_empty(&sink->window.ready))
		return;
	dlist_push_tail(&sending, &sink->sending_node);
	sink->sending = true;
}

void
send_forget(Sink *sink)
{
	if (sink->sending)
		dlist_delete(&sink->sending_node);
	sink->sending = false;
}

static void
succeed(Sink *sink, Delivery *delivery)
{
	sink->progress.delivered++;
	sink->progress.changed = true;
	sink->alerts.down = false;
	sink->reader.key_came_free |= delivery->queue && delivery->queue->length == 1;
	if (delivery->channel->config.driver->leaves_receipts)
		progress_note_receipt(sink, &delivery->message->id);
	if (!delivery->parked)
	{
		window_remove(&sink->window, delivery);
		return;
	}

	/* The row shows the failed attempts, and a notification may point to its payload. */
	bool keep_row = delivery->attempts++ > 0 || sink_is_ordered(sink);

	parking_settle(delivery, keep_row ? VERDICT_DELIVERED : VERDICT_FORGET, 0, NULL);
}

static void
park_with_its_key(Sink *sink, Delivery *delivery, VerdictKind kind, TimestampTz next_attempt_at)
{
	if (delivery->queue)
		parking_move_waiting(sink, delivery->queue);
	parking_settle(delivery, kind, next_attempt_at, sink->progress.last_error);
}

static void
charge_attempt(Sink *sink, Delivery *delivery, const RetryPolicy *policy, Instant now)
{
	const Message *message = delivery->message;

	if (++delivery->attempts >=
		(message->max_attempts > 0 ? message->max_attempts : policy->max_attempts))
	{
		alert_dead_letter(sink, message, now);
		park_with_its_key(sink, delivery, VERDICT_DEAD, 0);
		return;
	}

	TimestampTz next = GetCurrentTimestamp() + policy_delay(policy, delivery->attempts);

	/* Waking at its expiry frees the key then. */
	park_with_its_key(sink, delivery, VERDICT_RETRYING, Min(next, message->expires_at));
}

static void
put_back(Sink *sink, Delivery *delivery)
{
	if (delivery->stale)
		park_with_its_key(sink, delivery, VERDICT_BLOCKED, 0);
	else
		window_put_back(&sink->window, delivery);
}

static void
spare_attempt(Sink *sink, Delivery *delivery, Outcome outcome)
{
	bool answered = outcome != OUTCOME_UNREACHABLE;

	if (outcome == OUTCOME_GONE && !sink->paused)
	{
		sink->paused = sink->pause_unsaved = true;
		alert_sink_paused(sink);
	}

	/*
	 * It may be the message after all.  Parked, it lets others go first, makes room in the window,
	 * and can be discarded.
	 */
	if (answered && !delivery->parked && (delivery->suspect || outcome == OUTCOME_GONE))
	{
		park_with_its_key(sink, delivery, VERDICT_BLOCKED, 0);
		return;
	}
	delivery->suspect |= answered;
	if (outcome == OUTCOME_THROTTLED || outcome == OUTCOME_GONE)
		delivery->stale |= delivery->parked; /* so that it is loaded again, behind the others */
	put_back(sink, delivery);
}

static void
judge(Sink *sink, Delivery *delivery, const Report *report, Instant now)
{
	Evidence evidence = {delivery_is_untried(delivery),
						 delivery->message->key && delivery->queue ? delivery->queue->hash : 0};
	bool charged = breaker_record(&sink->breaker, report, evidence, now);

	if (report->outcome == OUTCOME_DELIVERED)
	{
		succeed(sink, delivery);
		return;
	}
	progress_note_error(sink, report->error);
	alerts_after_failure(sink, delivery->message, now);
	if (charged)
		charge_attempt(sink, delivery, &sink->channel->config.policy, now);
	else
		spare_attempt(sink, delivery, report->outcome);
}

/* A saga counts and retries its own attempts, so a call is over whatever the answer. */
static void
end_call(Sink *sink, Delivery *delivery, const Report *report)
{
	Instant now = clock_now();

	calls_note_answer(sink, delivery->message, report);
	if (report->outcome == OUTCOME_DELIVERED || report->outcome == OUTCOME_REFUSED)
		breaker_record(&sink->breaker, report, (Evidence){false}, now);
	if (report->outcome == OUTCOME_DELIVERED)
	{
		succeed(sink, delivery);
		return;
	}
	if (report->outcome != OUTCOME_REFUSED)
		progress_note_error(sink, report->error);
	if (delivery->parked)
		parking_settle(delivery, VERDICT_FORGET, 0, NULL);
	else
		window_remove(&sink->window, delivery);
}

static void
finish(Request *request, const Report *report)
{
	Delivery *delivery = (Delivery *) request;
	Sink *sink = delivery->sink;

	delivery->channel->in_flight--;
	finished++;

	if (request->is_call)
		end_call(sink, delivery, report);
	else if (delivery->channel == sink->channel)
		judge(sink, delivery, report, clock_now());
	else if (report->outcome == OUTCOME_DELIVERED)
		succeed(sink, delivery);
	else /* it failed under options that have since been changed */
		put_back(sink, delivery);
	send_consider(sink);
	send_on_change(sink);
}

/* Failed probes go back to the head, so probing from the tail tries new messages, then all in turn.
 */
static Delivery *
next_ready(Sink *sink)
{
	if (sink->breaker.state == BREAKER_FAILING && !sink_is_ordered(sink))
		return dlist_tail_element(Delivery, in_line, &sink->window.ready);
	return dlist_head_element(Delivery, in_line, &sink->window.ready);
}

/* When the sink's limits let this message go; NEVER if a request must end first. */
static Instant
allowed_at(Sink *sink, Delivery *delivery, Instant now)
{
	const Channel *channel = sink->channel;

	if (channel->in_flight >= Min(channel->config.concurrency, concurrency_share))
		return NEVER;

	/* Probes that hang must leave room for those that go by the clock. */
	bool may_hurry =
		delivery_is_untried(delivery) && channel->in_flight <= channel->config.concurrency / 2;
	Instant breaker_at = breaker_allows_at(&sink->breaker, may_hurry);
	Instant at = Max(breaker_at, bucket_ready_at(&sink->rate));

	if (at > now || !channel->config.driver->ordered)
		return at;
	delivery->request.cursor = delivery->parked ? sink->progress.saved_ordinal : delivery->ordinal;
	return fence_make_durable(delivery->request.cursor) ? at : now + STANDBY_POLL;
}

static void
submit(Sink *sink, Delivery *delivery, Instant now)
{
	Channel *channel = sink->channel;

	breaker_note_send(&sink->breaker, now);
	bucket_take(&sink->rate, now);
	window_take(delivery);
	delivery->channel = channel;
	delivery->request.message = delivery->message;
	delivery->request.finish = finish;
	delivery->request.out_of_turn = delivery->parked;
	calls_prepare(&delivery->request);
	channel->in_flight++;
	channel->config.driver->submit(channel->connection, &delivery->request);
}

/* Returns when this sink may send more without any request ending. */
static Instant
send_for_sink(Sink *sink)
{
	Instant now = clock_now();
	Instant again = NEVER;
	bool submitted = false;

	while (!dlist_is_empty(&sink->window.ready))
	{
		Delivery *delivery = next_ready(sink);

		if (delivery->message->expires_at != NEVER &&
			delivery->message->expires_at <= GetCurrentTimestamp())
		{
			if (topic_is_call(delivery->message->topic))
				calls_note_answer(sink, delivery->message,
								  &(Report){OUTCOME_FAILED,
											"not sent, because the deadline had passed",
											.no_effect = true});
			parking_settle(delivery, VERDICT_EXPIRED, 0, NULL);
			send_on_change(sink);
			continue;
		}

		Instant at = allowed_at(sink, delivery, now);

		if (at > now)
		{
			again = at;
			break;
		}
		submit(sink, delivery, now);
		submitted = true;
	}
	if (submitted)
	{
		sink->channel->config.driver->flush(sink->channel->connection);
		send_on_change(sink);
	}
	return again;
}

static int
share_concurrency(void)
{
	int rivals = 0;
	dlist_iter each;

	dlist_foreach(each, &sending)
		rivals += !sink_is_stalled(dlist_container(Sink, sending_node, each.cur));
	return rivals > 1 ? Max(SHARED_CONCURRENCY / rivals, 1) : PG_INT32_MAX;
}

/* Runs outside any transaction.  Returns when to call again if no request ends before. */
Instant
send_ready(void)
{
	Instant again = NEVER;
	uint64 finished_before = finished;
	dlist_mutable_iter each;

	concurrency_share = share_concurrency();
	dlist_foreach_modify(each, &sending)
	{
		Sink *sink = dlist_container(Sink, sending_node, each.cur);

		if (!sink_is_stopped(sink))
		{
			Instant at = send_for_sink(sink);

			again = Min(again, at);
		}
		if (sink_is_stopped(sink) || dlist_is_empty(&sink->window.ready))
			send_forget(sink);
	}

	/* A flush may finish requests, of any sink, and so make more ready. */
	return finished == finished_before ? again : 0;
}
