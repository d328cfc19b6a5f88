#include "postgres.h"

#include "utils/syscache.h"

#include "shared/kept_segments.h"
#include "shared/memory.h"

/* Enough for every pull sink of a server with 170 connections to have leases out at one restart. */
#define CAPACITY 512

typedef struct KeptSegment
{
	SegmentOwner owner;
	dsm_handle handle; /* DSM_HANDLE_INVALID if the place is free */
	Instant until;     /* after which it is of no use */
} KeptSegment;

typedef struct KeptSegments
{
	KeptSegment places[CAPACITY];
} KeptSegments;

static KeptSegments *kept;

/* Puts the new content in a place that still has the expected handle. */
static bool
replace(int place, dsm_handle expected, KeptSegment content)
{
	LWLockAcquire(shared_memory_lock(kept), LW_EXCLUSIVE);

	bool unchanged = kept->places[place].handle == expected;

	if (unchanged)
		kept->places[place] = content;
	LWLockRelease(shared_memory_lock(kept));
	return unchanged;
}

static KeptSegment
read_place(int place)
{
	LWLockAcquire(shared_memory_lock(kept), LW_EXCLUSIVE);

	KeptSegment content = kept->places[place];

	LWLockRelease(shared_memory_lock(kept));
	return content;
}

static bool
is_abandoned(const KeptSegment *segment, const SegmentOwner *caller)
{
	return segment->until < clock_now() ||
		   (segment->owner.database == caller->database &&
			segment->owner.extension != caller->extension) ||
		   !SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(segment->owner.database));
}

/* Every new segment is preceded by this call, so abandoned ones cannot pile up. */
dsm_segment *
kept_segments_take(const SegmentOwner *owner)
{
	dsm_segment *found = NULL;

	if (!kept)
		kept = shared_memory_attach("saga_outbox_kept_segments", sizeof(KeptSegments));
	for (int place = 0; place < CAPACITY; place++)
	{
		KeptSegment segment = read_place(place);
		bool wanted = memcmp(&segment.owner, owner, sizeof(SegmentOwner)) == 0;

		if (segment.handle == DSM_HANDLE_INVALID || !(wanted || is_abandoned(&segment, owner)) ||
			!replace(place, segment.handle, (KeptSegment){.handle = DSM_HANDLE_INVALID}))
			continue;
		if (wanted)
			found = dsm_attach(segment.handle);
		dsm_unpin_segment(segment.handle);
	}
	return found;
}

void
kept_segments_leave(dsm_segment *segment, const SegmentOwner *owner, Instant until)
{
	KeptSegment content = {*owner, dsm_segment_handle(segment), until};

	Assert(kept != NULL);
	dsm_pin_segment(segment);
	for (int place = 0; place < CAPACITY; place++)
		if (replace(place, DSM_HANDLE_INVALID, content))
			return;
	dsm_unpin_segment(content.handle);
}
