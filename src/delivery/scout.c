#include "postgres.h"

#include "utils/snapmgr.h"

#include "delivery/parking.h"
#include "delivery/scout.h"
#include "log/fence.h"

#define ROWS_PER_LOOK 4096
#define REST_PER_ROW 20 /* microseconds */

bool
scout_can_look(const Sink *sink)
{
	return !scout_has_found(sink) &&
		   Max(sink->reader.scouted, sink->reader.ordinal) < fence_sendable();
}

/* The longer the way, the more rarely it is gone again. */
void
scout_turn_back_if_due(Sink *sink, Instant now)
{
	Reader *reader = &sink->reader;

	if (!reader->key_came_free || now < reader->rescout_at || scout_can_look(sink))
		return;
	reader->rescout_at = now + REST_PER_ROW * Max(reader->scouted - reader->ordinal, 0);
	reader->scouted = 0;
	reader->key_came_free = false;
}

static bool
is_free(Sink *sink, const Row *row)
{
	bool wanted = false;
	ListCell *cell;

	foreach(cell, sink->subscriptions)
		wanted |= subscription_covers(lfirst(cell), row) &&
				  filter_takes(&((Subscription *) lfirst(cell))->filter, row);
	return wanted && !window_queue_of_row(&sink->window, row) && !parking_holds_key(sink, row);
}

static bool
visit_row(int64 ordinal, const Row *row, void *arg)
{
	Sink *sink = arg;

	sink->reader.scouted = ordinal;
	if (row && share_takes(&sink->share, row, ordinal) && is_free(sink, row))
		sink->reader.free_ordinal = ordinal;
	return !scout_has_found(sink);
}

void
scout_look(Sink *sink)
{
	int64 start = Max(sink->reader.scouted, sink->reader.ordinal);

	batches_visit(GetActiveSnapshot(), start, Min(start + ROWS_PER_LOOK, fence_sendable()),
				  visit_row, sink);
}
