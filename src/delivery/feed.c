#include "postgres.h"

#include "access/detoast.h"
#include "utils/snapmgr.h"

#include "delivery/feed.h"
#include "delivery/lookahead.h"
#include "delivery/losses.h"
#include "delivery/parking.h"
#include "delivery/retention.h"
#include "delivery/routes.h"
#include "log/chunks.h"
#include "log/fence.h"

/* These keep a round short, so that answers and new commits are not left waiting. */
#define ROWS_PER_GROUP 4096
#define ROWS_PER_ROUND 16384
#define PARKED_BYTES_PER_GROUP ((size_t) 4 * 1024 * 1024)

typedef struct SinkGroup
{
	int reading; /* sinks that still are */
	int64 ordinal;
	int64 evict_through;
	bool any_missing;
	size_t parked_bytes;
} SinkGroup;

/* A row on offer; it becomes a Message once, for the first sink that needs it in memory. */
typedef struct Offer
{
	const Row *row;
	int64 ordinal;
	bool restored;
	Message *message;
	Document envelope;  /* for the sinks' filters */
	bool passed_filter; /* of the sink to which it is being offered */
} Offer;

static bool
is_evicting(const Sink *sink)
{
	return sink->reader.ordinal < retention_evict_through() && sink_may_pin_log(sink);
}

/* A sink that is down leaves its backlog in the log, except to reach something to probe with. */
static bool
may_park(const Sink *sink)
{
	return sink->breaker.state == BREAKER_CLOSED || lookahead_has_found(sink);
}

/* The fraction is how full its window may be. */
static bool
can_be_fed(const Sink *sink, double fraction)
{
	if (sink->locked || sink->reader.ordinal >= fence_sendable())
		return false;
	if (is_evicting(sink))
		return true;

	if (sink_stopped_by(sink) != NEVER && (sink_is_stopped(sink) || !may_park(sink)))
		return false;

	/* An ordered driver's cursors would pass over what is parked. */
	if (sink_is_ordered(sink) && sink->parking.any_rows)
		return false;
	return sink_has_room(sink, sink->window.log_count, fraction);
}

bool
feed_is_wanted(const Sink *sink)
{
	return can_be_fed(sink, 0.5);
}

static void
admit(Sink *sink, Offer *offer)
{
	if (!offer->message)
	{
		offer->message = message_from_row(offer->row);
		offer->message->address = offer->row->address;
	}

	Delivery model = {.message = offer->message,
					  .sink = sink,
					  .restored = offer->restored,
					  .in_doubt = sink_has_inherited(sink, offer->message),
					  .passed_filter = offer->passed_filter,
					  .ordinal = offer->ordinal};

	window_add(&sink->window, &model, sink_is_ordered(sink) ? NULL : offer->message->key);
}

static void
release_offer(Offer *offer)
{
	if (offer->message)
		message_release(offer->message);
}

static void
stop_reading(SinkGroup *group, Sink *sink, int64 ordinal)
{
	sink->reader.ordinal = ordinal;
	sink->reader.in_group = false;
	group->reading--;
}

static void
offer_to_sink(SinkGroup *group, Sink *sink, Offer *offer)
{
	bool evicting = offer->ordinal <= group->evict_through && sink_may_pin_log(sink);
	bool behind_parked = !evicting && parking_holds_key(sink, offer->row);

	if (!evicting && (sink_is_stopped(sink) || (behind_parked && !may_park(sink))))
	{
		sink->reader.stopped_by = row_due_at(offer->row);
		sink->reader.stopped_version = sink->parking.version;
		stop_reading(group, sink, offer->ordinal - 1);
		return;
	}
	if (evicting || behind_parked)
	{
		parking_add_row(sink, offer->row, offer->ordinal);
		group->parked_bytes += toast_datum_size(offer->row->values[ROW_BODY]);
	}
	else
		admit(sink, offer);
	if (!evicting && !sink_has_room(sink, sink->window.log_count, 1))
		stop_reading(group, sink, offer->ordinal);
}

static void
pace_filter(SinkGroup *group, Sink *sink, int64 ordinal)
{
	path_pace_charge(&sink->filter_pace);
	if (sink->reader.in_group && path_pace_is_resting(&sink->filter_pace))
		stop_reading(group, sink, ordinal);
}

static void
offer_to_group(SinkGroup *group, Offer *offer)
{
	List *subscriptions = routes_for(offer->row->values[ROW_TOPIC]);
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		const Subscription *subscription = lfirst(cell);
		const Reader *reader = &subscription->sink->reader;

		if (!reader->in_group || offer->ordinal <= reader->ordinal ||
			!subscription_covers(subscription, offer->row) ||
			!share_takes(&subscription->sink->share, offer->row, offer->ordinal))
			continue;

		FilterVerdict verdict = filter_judge(&subscription->filter, offer->row, &offer->envelope);

		offer->passed_filter = verdict == FILTER_TAKES;
		if (verdict != FILTER_SKIPS)
			offer_to_sink(group, subscription->sink, offer);
		if (subscription->filter.predicate)
			pace_filter(group, subscription->sink, offer->ordinal);
	}
}

static bool
visit_row(int64 ordinal, const Row *row, void *arg)
{
	SinkGroup *group = arg;
	Offer offer = {row, ordinal};

	group->ordinal = ordinal;
	if (row)
		offer_to_group(group, &offer);
	else
		group->any_missing = true;
	release_offer(&offer);
	return group->reading > 0 && group->parked_bytes < PARKED_BYTES_PER_GROUP;
}

/* A missing row's topic is not known, so any sink that has read past it may have wanted it. */
static void
check_what_was_read(Sink *sink, int64 read_from)
{
	Spans read = chunks_positions_between(GetActiveSnapshot(), read_from, sink->reader.ordinal);

	losses_check(sink, GetActiveSnapshot(), &read);
}

/*
 * Reads on from where the first sink is.  The others, which are in order, join in as the read
 * reaches them, so sinks that have drifted apart come together again.  Returns how many could.
 */
static int
read_for_group(Sink **sinks, int candidates, int64 *rows)
{
	int64 start = sinks[0]->reader.ordinal;
	int64 through = Min(start + ROWS_PER_GROUP, fence_sendable());
	SinkGroup group = {.ordinal = start, .evict_through = retention_evict_through()};
	int64 *read_from = palloc(candidates * sizeof(int64));
	int count = 0;

	for (; count < candidates && sinks[count]->reader.ordinal < through; count++)
	{
		Sink *sink = sinks[count];

		Assert(sink_lock_is_held(sink->id));
		read_from[count] = sink->reader.ordinal;
		sink->reader.in_group = true;
		sink->reader.stopped_by = NEVER;

		/* What is evicted must be recorded before a later message of its key is looked at. */
		if (is_evicting(sink))
			through = Min(through, group.evict_through);
	}
	group.reading = count;
	chunks_visit(GetActiveSnapshot(), start, through, visit_row, &group);
	for (int i = 0; i < count; i++)
		if (sinks[i]->reader.in_group)
			stop_reading(&group, sinks[i], Max(group.ordinal, sinks[i]->reader.ordinal));
	*rows += group.ordinal - start;

	if (group.ordinal == start)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("saga_outbox.batches has no chunk after ordinal %lld", (long long) start));

	for (int i = 0; group.any_missing && i < count; i++)
		check_what_was_read(sinks[i], read_from[i]);
	pfree(read_from);
	return count;
}

static int
hindmost_first(const void *a, const void *b)
{
	int64 left = (*(Sink *const *) a)->reader.ordinal;
	int64 right = (*(Sink *const *) b)->reader.ordinal;

	return (left > right) - (left < right);
}

/* Only a hungry sink begins a read, but any that has room takes part. */
static void
read_for_groups(Sink **sinks, int count, int64 *rows)
{
	qsort(sinks, count, sizeof(Sink *), hindmost_first);
	for (int first = 0; first < count && *rows < ROWS_PER_ROUND;)
		first +=
			feed_is_wanted(sinks[first]) ? read_for_group(sinks + first, count - first, rows) : 1;
}

/* Sinks near the head come first, so that those with a backlog add nothing to their latency. */
void
feed_sinks(void)
{
	int total = list_length(all_sinks);
	Sink **sinks = palloc(total * sizeof(Sink *));
	int near_count = 0;
	int first_behind = total;
	int64 rows = 0;

	for (int i = 0; i < total; i++)
	{
		Sink *sink = sink_at(i);

		if (can_be_fed(sink, 1) && !path_pace_is_resting(&sink->filter_pace))
			sinks[sink->reader.ordinal + ROWS_PER_GROUP >= fence_sendable() ? near_count++
																			: --first_behind] =
				sink;
	}
	read_for_groups(sinks, near_count, &rows);
	read_for_groups(sinks + first_behind, total - first_behind, &rows);
}

void
feed_start_after(Sink *sink, int64 ordinal)
{
	sink->reader = (Reader){ordinal, .stopped_by = NEVER};
	window_note_passed(&sink->window, ordinal);
}

static bool
restore_row(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	Sink *sink = arg;
	Row row;
	Offer offer = {&row, sink->reader.ordinal, .restored = true};

	log_scan_deform(scan, tuple, &row);
	if (parking_holds_key(sink, &row))
		parking_add_row(sink, &row, offer.ordinal);
	else
		admit(sink, &offer);
	release_offer(&offer);
	return true;
}

/* Takes up again what an earlier dispatcher had in the window.  Position order keeps key order. */
void
feed_restore(Sink *sink, const Spans *positions)
{
	if (positions->count == 0)
		return;

	/* The round's snapshot can be older than the handover. */
	Snapshot now = RegisterSnapshot(GetLatestSnapshot());

	log_visit(now, ALL_SEGMENTS, positions, restore_row, sink);
	losses_check(sink, now, positions);
	UnregisterSnapshot(now);
}
