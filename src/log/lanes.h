/*
 * Every message is in one of 64 lanes, and all those of a key are in the same one.  Dispatchers
 * that share a sink each take a set of lanes.
 */
#ifndef LOG_LANES_H
#define LOG_LANES_H

#include "log/row.h"

#define LANE_COUNT 64

/* A bit for each lane. */
typedef uint64 Lanes;
#define ALL_LANES PG_UINT64_MAX

extern int row_lane(const Row *row);

static inline bool
lanes_include(Lanes lanes, int lane)
{
	return (lanes >> lane) & 1;
}

static inline bool
row_is_in_lanes(const Row *row, Lanes lanes)
{
	return lanes == ALL_LANES || lanes_include(lanes, row_lane(row));
}

#endif
