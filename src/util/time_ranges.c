#include "postgres.h"

#include "util/time_ranges.h"

/* Unsigned, because the times may lie at opposite ends of int64. */
static uint64
gap_between(TimeRange a, TimeRange b)
{
	int64 end = Min(a.last, b.last);
	int64 start = Max(a.first, b.first);

	return start > end ? (uint64) start - (uint64) end : 0;
}

bool
time_range_absorb(TimeRange *range, TimeRange other)
{
	if (gap_between(*range, other) > TIME_RANGE_MERGE_GAP)
		return false;
	*range = (TimeRange){Min(range->first, other.first), Max(range->last, other.last)};
	return true;
}

static void
delete_at(TimeRanges *set, int index)
{
	set->count--;
	memmove(&set->ranges[index], &set->ranges[index + 1], (set->count - index) * sizeof(TimeRange));
}

static void
merge_closest(TimeRanges *set)
{
	TimeRange *ranges = set->ranges;
	int closest = 0;

	for (int i = 1; i + 1 < set->count; i++)
		if (gap_between(ranges[i], ranges[i + 1]) <
			gap_between(ranges[closest], ranges[closest + 1]))
			closest = i;
	ranges[closest].last = ranges[closest + 1].last;
	delete_at(set, closest + 1);
}

/* The range must overlap none in the set. */
static void
insert(TimeRanges *set, TimeRange range)
{
	int i = set->count++;

	for (; i > 0 && set->ranges[i - 1].first > range.first; i--)
		set->ranges[i] = set->ranges[i - 1];
	set->ranges[i] = range;
	if (set->count > MAX_TIME_RANGES)
		merge_closest(set);
}

void
time_ranges_add(TimeRanges *set, TimeRange range)
{
	Assert(range.first <= range.last);
	for (int i = set->count - 1; i >= 0; i--)
		if (time_range_absorb(&range, set->ranges[i]))
			delete_at(set, i);
	insert(set, range);
}

void
time_ranges_remove(TimeRanges *set, TimeRange range)
{
	TimeRanges before = *set;

	Assert(range.first <= range.last);
	set->count = 0;
	for (int i = 0; i < before.count; i++)
	{
		TimeRange old = before.ranges[i];

		if (old.first < range.first)
			insert(set, (TimeRange){old.first, Min(old.last, range.first - 1)});
		if (old.last > range.last)
			insert(set, (TimeRange){Max(old.first, range.last + 1), old.last});
	}
}

bool
time_ranges_contain(const TimeRanges *set, int64 time)
{
	for (int i = 0; i < set->count; i++)
		if (set->ranges[i].first <= time && time <= set->ranges[i].last)
			return true;
	return false;
}
