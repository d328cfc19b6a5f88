#include "postgres.h"

#include "unit.h"
#include "worker/autoscale.h"

#define SAMPLE MILLISECONDS(50)

/* A database whose dispatchers divide their load evenly. */
typedef struct Database
{
	Autoscale state;
	Instant now;
	int dispatchers;
	int processors;
	int changes;
} Database;

static Database
fresh(int processors)
{
	return (Database){.now = SECONDS(1000), .dispatchers = 1, .processors = processors};
}

/* The demands are percentages of a processor.  Returns the number of dispatchers at the end. */
static int
run(Database *db, Duration length, int divisible, int other)
{
	for (Instant end = db->now + length; db->now < end; db->now += SAMPLE)
	{
		int each = Min(divisible / db->dispatchers, 100 - other);
		int wanted =
			autoscale_decide(&db->state, (AutoscaleInput){db->now, db->dispatchers, db->processors,
														  each + other, each * db->dispatchers});

		db->changes += wanted != db->dispatchers;
		db->dispatchers = wanted;
	}
	return db->dispatchers;
}

static bool
steady_load_settles(void)
{
	Database db = fresh(1 + random_below(16));
	int divisible = random_below(1000);
	int other = random_below(100);

	run(&db, SECONDS(random_below(3)), random_below(2000), 0);
	run(&db, SECONDS(25), divisible, other);

	int before = db.dispatchers;

	db.changes = 0;
	for (int i = 0; i < 1000; i++)
		run(&db, SAMPLE, divisible * (90 + random_below(21)) / 100, other);

	/* Noise may tip a load that is on a threshold, but never tips it back. */
	return db.changes <= abs(db.dispatchers - before) && db.dispatchers <= db.processors;
}

void
test_autoscale(void)
{
	Database db = fresh(4);

	check(run(&db, SECONDS(60), 70, 10) == 1, "a leader with time to spare gets no follower");
	check(run(&db, SECONDS(60), 20, 80) == 1, "nor does one that is busy with indivisible work");
	run(&db, SAMPLE, 500, 10);
	check(run(&db, SAMPLE, 0, 0) == 1, "nor does one busy sample");
	check(run(&db, 2 * SAMPLE, 120, 10) == 2, "a follower starts after a tenth of a second");
	check(run(&db, SECONDS(60), 120, 10) == 2, "and stays, alone, if that is enough");
	check(run(&db, SECONDS(1), 2000, 10) == 4, "there are no more dispatchers than processors");

	db.changes = 0;
	for (int i = 0; i < 10; i++)
	{
		run(&db, SECONDS(9), 0, 0);
		run(&db, SECONDS(1), 2000, 10);
	}
	check(db.changes == 0, "followers stay between bursts");
	check(run(&db, SECONDS(11), 0, 100) == 1 && db.changes == 1, "and then leave together");

	db = fresh(4);
	for (int i = 0; i < 100; i++)
		db.changes += autoscale_decide(&db.state, (AutoscaleInput){db.now, 2, 4, 100, 95}) != 2;
	check(db.changes == 0, "no follower is added while another has nothing to do");
	check_property(steady_load_settles, 300, "a steady load does not make the number flap");
}
