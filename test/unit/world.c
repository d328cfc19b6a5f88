#include "postgres.h"

#include "world.h"

World world;

static int snapshot_at;

void
world_reset(TransactionId first_xid)
{
	Gaps gaps = world.gaps;

	memset(&world, 0, sizeof(world));
	world.gaps = gaps;
	world.first_xid = first_xid;
	world.stored_lowest_open = 1;
	world_restart_sequencer();
}

int
world_begin(void)
{
	world.transactions[world.transaction_count].ended_at = STILL_RUNNING;
	return world.transaction_count++;
}

/* Takes a position, whose row is inserted later or never. */
int
world_draw(int transaction)
{
	world.rows[++world.last_position] = (ModelRow){transaction, ++world.clock};
	return world.last_position;
}

int
world_enqueue(int transaction)
{
	int position = world_draw(transaction);

	world.rows[position].inserted = true;
	return position;
}

void
world_end(int transaction, bool commit)
{
	world.transactions[transaction] = (ModelTransaction){++world.clock, commit};
}

static int64
seek(void *arg, int64 from, int64 end, bool *visible)
{
	world.seeks++;
	if (world.meanwhile)
		world.meanwhile();
	for (int64 at = from; at <= world.last_position; at++)
		if (world.rows[at].inserted)
		{
			const ModelTransaction *owner = &world.transactions[world.rows[at].owner];

			*visible = owner->committed && owner->ended_at <= snapshot_at && !world.rows[at].undone;
			return at;
		}
	return WORLD_SIZE;
}

static TransactionId
next_xid(void *arg)
{
	return world.first_xid + world.transaction_count;
}

/* As in PostgreSQL, xmax follows the highest xid that has ended, and only lower ones are listed. */
static GapView
take_snapshot(void)
{
	static TransactionId running[2 * WORLD_SIZE];
	GapView view = {running, .seek = seek, .next_xid = next_xid, .end = WORLD_SIZE};
	int limit = world.transaction_count;

	snapshot_at = world.clock;
	while (limit > 0 && world.transactions[limit - 1].ended_at == STILL_RUNNING)
		limit--;
	view.xmax = world.first_xid + limit;
	for (int i = limit - 1; i >= 0; i--)
		if (world.transactions[i].ended_at == STILL_RUNNING)
			for (int n = 0; n <= world.transactions[i].listed_twice; n++)
				running[view.running_count++] = world.first_xid + i;
	return view;
}

bool
world_pass(int budget)
{
	GapView view = take_snapshot();
	Spans found;

	world.seeks = 0;
	spans_init(&found);

	bool finished = gaps_pass(&world.gaps, &view, budget, &found);

	for (int i = 0; i < found.count; i++)
		for (int64 at = found.items[i].lo; at < found.items[i].hi; at++)
		{
			world.sequenced_twice |= world.rows[at].ordinal != 0;
			world.rows[at].ordinal = ++world.last_ordinal;
		}
	if (found.count > 0)
		world.stored_lowest_open = gaps_lowest_open(&world.gaps);
	pfree(found.items);
	return finished;
}

/* Keeps only what the chunks hold. */
void
world_restart_sequencer(void)
{
	Spans unsequenced;

	spans_init(&unsequenced);
	for (int64 at = world.stored_lowest_open; at < WORLD_SIZE; at++)
		if (world.rows[at].ordinal == 0)
			spans_add(&unsequenced, at, at + 1);
	if (world.gaps.cohorts)
	{
		pfree(world.gaps.cohorts);
		pfree(world.gaps.open.items);
	}
	gaps_init(&world.gaps, &unsequenced, next_xid(NULL));
	pfree(unsequenced.items);
}
