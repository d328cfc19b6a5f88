#include "postgres.h"

#include "unit.h"
#include "util/time_ranges.h"

#define POINTS 200
#define SPACING (TIME_RANGE_MERGE_GAP / 2)

static TimeRange
random_range(void)
{
	int first = random_below(POINTS);
	int last = first + random_below(random_below(4) == 0 ? 40 : 2);

	return (TimeRange){first * SPACING, last * SPACING};
}

static bool
is_well_formed(const TimeRanges *set)
{
	for (int i = 0; i < set->count; i++)
		if (set->ranges[i].first > set->ranges[i].last ||
			(i > 0 && set->ranges[i - 1].last >= set->ranges[i].first))
			return false;
	return set->count <= MAX_TIME_RANGES;
}

static bool
keeps_what_was_added(void)
{
	TimeRanges set = {0};
	bool model[POINTS] = {false};

	for (int round = 0; round < 100; round++)
	{
		TimeRange range = random_range();
		bool adding = random_below(3) > 0;

		(adding ? time_ranges_add : time_ranges_remove)(&set, range);
		for (int i = 0; i < POINTS; i++)
		{
			if (i * SPACING >= range.first && i * SPACING <= range.last)
				model[i] = adding;
			if (model[i] && !time_ranges_contain(&set, i * SPACING))
				return false;
		}
		if (!is_well_formed(&set))
			return false;
	}
	return true;
}

/* The scheduler consumes a set from its beginning, and must never be sent back. */
static bool
can_be_consumed(void)
{
	TimeRanges set = {0};

	for (int i = 0; i < 30; i++)
		time_ranges_add(&set, random_range());
	while (set.count > 0)
	{
		int64 first = time_ranges_first(&set);
		TimeRange done = {first, first + random_below(5) * SPACING};

		time_ranges_remove(&set, done);
		if (time_ranges_first(&set) <= done.last)
			return false;
	}
	return true;
}

void
test_time_ranges(void)
{
	TimeRanges set = {0};

	time_ranges_add(&set, (TimeRange){PG_INT64_MIN, 0});
	time_ranges_add(&set, (TimeRange){SECONDS(1), NEVER});
	check(set.count == 2 && !time_ranges_contain(&set, 1), "distant time ranges stay apart");
	time_ranges_remove(&set, (TimeRange){PG_INT64_MIN, NEVER});
	check(time_ranges_first(&set) == NEVER, "time ranges reach both ends of time");
	check_property(keeps_what_was_added, 200, "time ranges lose nothing that was added");
	check_property(can_be_consumed, 200, "time ranges can be consumed in order");
}
