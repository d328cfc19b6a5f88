/*
 * User code that crashes, or runs out of memory, takes the server down and shared memory with it.
 * So each executor also keeps what it is running in a mapped file.  The next dispatcher charges
 * that an attempt; otherwise it would be run again at once, and crash the server for ever.
 */
#ifndef WORKER_CRASH_MARKER_H
#define WORKER_CRASH_MARKER_H

#include "nodes/pg_list.h"

#include "drivers/call.h"

typedef struct Activity
{
	Oid role;
	AttemptId attempt; /* of a saga's step, if its number is not 0 */
	int32 sink_id;     /* or of a SQL sink, if this is not 0 */
	pg_uuid_t message;
} Activity;

/* For executors.  NULL stands for nothing. */
extern void crash_marker_open(int slot);
extern void crash_marker_note(const Activity *activity);

/* For a dispatcher as it starts: a list of Activity. */
extern List *crash_marker_recover(void);

/* For a dispatcher that ends an executor, which may be too slow to beat the next dispatcher. */
extern void crash_marker_discard(int slot);

#endif
