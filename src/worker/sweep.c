#include "postgres.h"

#include "saga/queues.h"
#include "worker/sweep.h"

/* In index entries, what it costs to move on to another queue. */
#define COST_OF_QUEUE 10

/* Just under the interval of an idle leader's rounds. */
#define STEP_INTERVAL MILLISECONDS(900)

typedef struct Sweep
{
	bool urgent;
	WorkQueue queue;
	TimestampTz from; /* NEVER once the queue is done */
} Sweep;

static Sweep sweep = {true, .from = NEVER};
static Instant next_step_at;

void
sweep_restart(void)
{
	sweep = (Sweep){true, .from = NEVER};
}

bool
sweep_is_urgent(void)
{
	return sweep.urgent;
}

/* Reads on to the queue's first live entry, and returns what is left of the budget. */
static int
sweep_queue(int budget)
{
	Look look = {sweep.queue, {sweep.from, NEVER}};
	QueueReader reader;

	queue_open(&reader, &look);
	reader.budget = budget;

	bool found = queue_next(&reader);

	queue_close(&reader);

	/* A transaction that was open before we started may be prepared, and will announce nothing. */
	TimestampTz first = Min(found ? reader.time : NEVER,
							sweep.urgent ? time_ranges_first(&look.uncommitted) : NEVER);

	if (first != NEVER && (sweep.urgent || !scheduler_knows_of(sweep.queue, first)))
		scheduler_add(sweep.queue, (TimeRange){first, NEVER});
	sweep.from = first != NEVER ? NEVER : look.next;
	return reader.budget;
}

void
sweep_step_if_due(void)
{
	Instant now = clock_now();

	if (!sweep.urgent && now < next_step_at)
		return;
	next_step_at = now + STEP_INTERVAL;
	for (int budget = ENTRIES_PER_LOOK; budget > 0; budget = sweep_queue(budget) - COST_OF_QUEUE)
	{
		if (sweep.from != NEVER)
			continue;
		if (!queue_find_next(&sweep.queue))
		{
			sweep = (Sweep){.from = NEVER};
			return;
		}
		sweep.from = DT_NOBEGIN;
	}
}
