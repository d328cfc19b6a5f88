#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "delivery/parking.h"
#include "delivery/scout.h"
#include "log/fence.h"

#define ROWS_PER_LOOK 4096
#define REST_PER_ROW 20 /* microseconds */

typedef struct Look
{
	Sink *sink;
	MemoryContext row_context;
} Look;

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
	Look *look = arg;
	MemoryContext caller = MemoryContextSwitchTo(look->row_context);

	look->sink->reader.scouted = ordinal;
	if (row && is_free(look->sink, row))
		look->sink->reader.free_ordinal = ordinal;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(look->row_context);
	return !scout_has_found(look->sink);
}

void
scout_look(Sink *sink)
{
	int64 start = Max(sink->reader.scouted, sink->reader.ordinal);
	Look look = {sink, AllocSetContextCreate(CurrentMemoryContext, "row", ALLOCSET_DEFAULT_SIZES)};

	batches_visit(GetActiveSnapshot(), start, Min(start + ROWS_PER_LOOK, fence_sendable()),
				  visit_row, &look);
	MemoryContextDelete(look.row_context);
}
