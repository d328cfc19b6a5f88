/* Reads the queues that are indexes: mail, timers and steps.  See shared/scheduler.h. */
#ifndef SAGA_QUEUES_H
#define SAGA_QUEUES_H

#include "utils/snapshot.h"
#include "utils/uuid.h"

#include "shared/scheduler.h"
#include "storage/table.h"

/* The most index entries that one look reads, so that dead ones hold nothing up for long. */
#define ENTRIES_PER_LOOK 1000

typedef struct QueueReader
{
	Look *look;
	IndexReader index;
	SnapshotData snapshot;
	int budget;

	/* Of the entry that queue_next() has found. */
	TimestampTz time;
	pg_uuid_t saga;
} QueueReader;

/* Reads the latest committed entries of the look's range, and notes in it how far that has come. */
extern void queue_open(QueueReader *reader, Look *look);
extern bool queue_next(QueueReader *reader);
extern bool queue_entry_is_due(const QueueReader *reader);
extern void queue_close(QueueReader *reader);

/* For the entry that was found.  Otherwise a later look finds it again only if this one ends here.
 */
extern void queue_pass_over(QueueReader *reader);
extern void queue_claim(QueueReader *reader);

/* Moves on to the next queue that has any index entry; false at the end.  Start from zeroes. */
extern bool queue_find_next(WorkQueue *queue);

#endif
