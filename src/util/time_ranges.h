/*
 * A set of times in a fixed amount of memory, which can be shared.  It may hold more than was added
 * to it, but never less: ranges that are close together merge, and so do the closest two when there
 * are too many.
 */
#ifndef UTIL_TIME_RANGES_H
#define UTIL_TIME_RANGES_H

#include "util/clock.h"

#define MAX_TIME_RANGES 8
#define TIME_RANGE_MERGE_GAP MILLISECONDS(20)

/* Both ends are included. */
typedef struct TimeRange
{
	int64 first;
	int64 last;
} TimeRange;

/* All zeroes is the empty set. */
typedef struct TimeRanges
{
	int count;
	TimeRange ranges[MAX_TIME_RANGES + 1]; /* in order, with room for one that is about to merge */
} TimeRanges;

extern void time_ranges_add(TimeRanges *set, TimeRange range);
extern void time_ranges_remove(TimeRanges *set, TimeRange range);
extern bool time_ranges_contain(const TimeRanges *set, int64 time);

/* Widens the first range to cover the second and returns true, if they are close together. */
extern bool time_range_absorb(TimeRange *range, TimeRange other);

static inline int64
time_ranges_first(const TimeRanges *set)
{
	return set->count > 0 ? set->ranges[0].first : NEVER;
}

#endif
