/*
 * The leader counts each block of the log by topic, so that the views need not read a large backlog
 * row by row.  A block with too many topics is left out.
 */
#ifndef LOG_TOPIC_COUNTS_H
#define LOG_TOPIC_COUNTS_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "util/spans.h"

typedef struct TopicCounts
{
	Spans positions; /* no other block has any of these; some may have no message */
	int topic_count;
	Datum *topics;
	const int32 *counts;
	const TimestampTz *oldest; /* when the first of them was due */
} TopicCounts;

/* For the leader, after a pass, under a snapshot that shows its chunk. */
extern void topic_counts_take_if_due(int64 sequenced_after, int64 last_ordinal);

/* Visits the blocks that end after the ordinal.  What the visitor allocates is freed after each. */
extern void topic_counts_visit(Snapshot snapshot, int64 after,
							   void (*visit)(const TopicCounts *block, void *arg), void *arg);

#endif
