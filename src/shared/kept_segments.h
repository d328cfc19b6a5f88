/*
 * Dynamic shared memory that a dispatcher leaves for its successor.  Such a segment is pinned, so
 * the server never frees it by itself.  This list is how it is found again, and how it is freed if
 * no successor comes, because its database, extension or sink has been dropped.
 */
#ifndef SHARED_KEPT_SEGMENTS_H
#define SHARED_KEPT_SEGMENTS_H

#include "storage/dsm.h"

#include "util/clock.h"

typedef struct SegmentOwner
{
	Oid database;
	Oid extension;
	int32 sink_id;
} SegmentOwner;

/* Needs a transaction.  Returns NULL if none was left for this owner. */
extern dsm_segment *kept_segments_take(const SegmentOwner *owner);

/* For an exiting process that has called the function above. */
extern void kept_segments_leave(dsm_segment *segment, const SegmentOwner *owner, Instant until);

#endif
