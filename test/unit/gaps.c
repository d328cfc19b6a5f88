/* The sequencer's rules, each as a story, and then all together under random interleavings. */
#include "postgres.h"

#include "unit.h"
#include "world.h"

#define AMPLE 10000

static int
commit_one(void)
{
	int transaction = world_begin();
	int position = world_enqueue(transaction);

	world_end(transaction, true);
	return position;
}

static int
ordinal(int position)
{
	return world.rows[position].ordinal;
}

static void
test_owner_above_xmax(void)
{
	world_reset(100);

	int older = world_begin();
	int younger = world_begin();
	int slow = world_enqueue(younger);
	int quick = world_enqueue(older);

	world_end(older, true);
	world_pass(AMPLE);
	world_pass(AMPLE);
	check(ordinal(quick) == 1, "a commit is sequenced although a lower position is open");
	world_end(younger, true);
	world_pass(AMPLE);
	check(ordinal(slow) == 2, "a gap's owner may be at or above the snapshot's xmax");
}

static int latecomer;

static void
enqueue_once(void)
{
	world.meanwhile = NULL;
	latecomer = world_begin();
	world_enqueue(latecomer);
}

static void
test_horizon_after_scan(void)
{
	world_reset(100);
	world.meanwhile = enqueue_once;
	world_pass(AMPLE);
	world_end(latecomer, true);
	world_pass(AMPLE);
	check(ordinal(1) == 1, "a gap's owner may have begun after the snapshot");
}

static void
test_void(void)
{
	world_reset(100);

	int bystander = world_begin();
	int aborted = world_begin();

	world_enqueue(aborted);
	world_end(aborted, false);
	commit_one();
	world_pass(AMPLE);
	check(gaps_lowest_open(&world.gaps) == 1, "a gap stays open while it has a possible owner");
	world_begin();
	world_end(bystander, true);
	world_pass(AMPLE);
	check(gaps_lowest_open(&world.gaps) == 3, "and is void when it has none, whoever began later");
}

static void
test_any_owner(void)
{
	world_reset(100);

	int bystander = world_begin();
	int owner = world_begin();
	int first = world_enqueue(owner);

	commit_one();
	world_pass(AMPLE);
	world_end(owner, true);
	world.transactions[bystander].listed_twice = true;

	int second = commit_one();

	world_pass(AMPLE);
	check(ordinal(first) != 0, "a gap is due when any owner ends, even if another is listed twice");
	check(ordinal(first) < ordinal(second), "and is read together with the new positions");
}

static void
test_invisible_tail(void)
{
	world_reset(100);

	int bulk = world_begin();

	for (int i = 0; i < 1000; i++)
		world_enqueue(bulk);
	world_pass(AMPLE);

	int small = commit_one();

	world_pass(AMPLE);
	check(ordinal(small) == 1 && world.seeks == 2, "a large open transaction is scanned only once");

	world_end(bulk, true);

	int later = commit_one();

	check(!world_pass(600) && world.last_ordinal == 601 && ordinal(600) == 601 &&
			  ordinal(later) == 0,
		  "a capped pass cuts only a suffix");
	check(world_pass(600) && ordinal(1000) == 1001 && ordinal(later) == 1002,
		  "and the unfinished gap stays due");
}

static void
test_restart(void)
{
	world_reset(100);

	int committed = world_begin();
	int running = world_begin();
	int first = world_enqueue(committed);
	int second = world_enqueue(running);

	commit_one();
	world_pass(AMPLE);
	world_end(committed, true);
	world_restart_sequencer();
	world_pass(AMPLE);
	world_end(running, true);
	world_pass(AMPLE);
	check(ordinal(first) == 2 && ordinal(second) == 3 && !world.sequenced_twice,
		  "gaps are rebuilt from the lowest open position");
}

#define SESSIONS 6

/* Each session is idle, in a transaction, or between drawing a position and inserting its row. */
static struct
{
	int transaction; /* -1 when idle */
	int drawn;
} sessions[SESSIONS];

static void
step_session(int i, int choice)
{
	int transaction = sessions[i].transaction;

	if (transaction < 0)
		sessions[i].transaction = world_begin();
	else if (sessions[i].drawn)
	{
		world.rows[sessions[i].drawn].inserted = choice != 0;
		world.rows[sessions[i].drawn].undone = choice == 1;
		sessions[i].drawn = 0;
	}
	else if (choice < 5)
		sessions[i].drawn = world_draw(transaction);
	else if (choice == 5)
		world.transactions[transaction].listed_twice ^= true;
	else
	{
		world_end(transaction, choice > 6);
		sessions[i].transaction = -1;
	}
}

/* Higher sessions move more rarely, and so have long transactions. */
static void
random_step(void)
{
	if (world.last_position < 200 && world.transaction_count < 400)
		step_session(random_below(random_below(SESSIONS) + 1), random_below(10));
}

static bool
history_is_right(void)
{
	for (int a = 1; a <= world.last_position; a++)
	{
		const ModelRow *row = &world.rows[a];
		const ModelTransaction *owner = &world.transactions[row->owner];

		if ((row->ordinal != 0) != (row->inserted && !row->undone && owner->committed))
			return false;
		for (int b = a + 1; b <= world.last_position; b++)
		{
			const ModelRow *later = &world.rows[b];
			bool must_precede = later->owner == row->owner || owner->ended_at < later->drawn_at;

			if (must_precede && later->ordinal != 0 && later->ordinal < row->ordinal)
				return false;
		}
	}
	return !world.sequenced_twice && world.gaps.open.count == 0;
}

static bool
sequences_each_commit_once_in_order(void)
{
	/* Half of the runs cross the wraparound of transaction ids. */
	world_reset(random_below(2) ? 100 : PG_UINT32_MAX - random_below(100));
	for (int i = 0; i < SESSIONS; i++)
	{
		sessions[i].transaction = -1;
		sessions[i].drawn = 0;
	}
	world.meanwhile = random_step;
	for (int round = 0; round < 60; round++)
	{
		for (int steps = random_below(12); steps > 0; steps--)
			random_step();
		if (random_below(20) == 0)
			world_restart_sequencer();
		world_pass(random_below(2) ? AMPLE : 1 + random_below(5));
	}

	world.meanwhile = NULL;
	for (int i = 0; i < SESSIONS; i++)
		while (sessions[i].transaction >= 0)
			step_session(i, 9);
	for (int passes = 0; !world_pass(3); passes++)
		if (passes > WORLD_SIZE)
			return false;
	return history_is_right();
}

void
test_gaps(void)
{
	test_owner_above_xmax();
	test_horizon_after_scan();
	test_void();
	test_any_owner();
	test_invisible_tail();
	test_restart();
	check_property(sequences_each_commit_once_in_order, 5000,
				   "every commit is sequenced once, in order, and no gap is left");
}
