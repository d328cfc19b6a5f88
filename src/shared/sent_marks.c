#include "postgres.h"

#include "miscadmin.h"

#include "shared/memory.h"
#include "shared/sent_marks.h"
#include "storage/catalog.h"
#include "storage/installation.h"

/* With more, new marks replace others in turn. */
#define CAPACITY 256

/* Positions and the ids of sinks mean nothing outside this. */
typedef struct Origin
{
	Oid database;
	Oid extension;
	pg_uuid_t installation;
} Origin;

typedef struct SentMark
{
	Origin origin;
	int32 sink_id;
	uint64 lanes; /* none if the place is free */
	int64 position;
} SentMark;

typedef struct SentMarks
{
	int next_replaced;
	SentMark places[CAPACITY];
} SentMarks;

static SentMarks *marks;
static Origin origin;

int64
sent_marks_take(int32 sink_id, uint64 lanes)
{
	uint64 unmarked = lanes;
	int64 position = 0;

	/* A dispatcher that finds another origin leaves, and its sinks belong to the first. */
	if (!marks)
	{
		origin = (Origin){MyDatabaseId, catalog()->extension, installation_read_id()};
		marks = shared_memory_attach("saga_outbox_sent_marks", sizeof(SentMarks));
	}
	LWLockAcquire(shared_memory_lock(marks), LW_EXCLUSIVE);
	for (SentMark *mark = marks->places; mark < marks->places + CAPACITY; mark++)
	{
		if (mark->sink_id != sink_id || (mark->lanes & lanes) == 0 ||
			memcmp(&mark->origin, &origin, sizeof(Origin)) != 0)
			continue;
		position = Max(position, mark->position);
		unmarked &= ~mark->lanes;
		mark->lanes &= ~lanes;
	}
	LWLockRelease(shared_memory_lock(marks));
	return unmarked == 0 ? position : NO_SENT_MARK;
}

void
sent_marks_leave(int32 sink_id, uint64 lanes, int64 position)
{
	int place = 0;

	Assert(marks != NULL);
	LWLockAcquire(shared_memory_lock(marks), LW_EXCLUSIVE);
	while (place < CAPACITY && marks->places[place].lanes != 0)
		place++;
	if (place == CAPACITY)
		place = marks->next_replaced = (marks->next_replaced + 1) % CAPACITY;
	marks->places[place] = (SentMark){origin, sink_id, lanes, position};
	LWLockRelease(shared_memory_lock(marks));
}
