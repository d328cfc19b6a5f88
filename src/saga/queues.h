/* Reads the two tables that executors take work from, by owner and time. */
#ifndef SAGA_QUEUES_H
#define SAGA_QUEUES_H

#include "shared/seats.h"
#include "util/table.h"

/*
 * How often the queues must be read from their beginning.  That finds what wakes nobody (COMMIT
 * PREPARED, the death of another executor), and no read need look further ahead.
 */
#define FULL_READ_INTERVAL SECONDS(1)

/* Rows are the latest committed ones. */
extern void queue_open(IndexReader *reader, WorkQueue queue, Oid owner, TimestampTz from,
					   TimestampTz until);
extern bool queue_next(IndexReader *reader, TimestampTz *due_at);
extern pg_uuid_t queue_saga(IndexReader *reader);

/* Calls back with the earliest time in each queue, for each owner that has anything in it. */
extern void queues_survey(void (*found)(Oid owner, TimestampTz due_at));

#endif
