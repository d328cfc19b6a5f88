/*
 * The chunks put the log in one stable order.  A message's ordinal is its place in that order,
 * counted from 1: chunks in sequence, and positions ascending within each.
 */
#ifndef LOG_CHUNKS_H
#define LOG_CHUNKS_H

#include "log/scan.h"

typedef struct LogChunk
{
	int64 last_ordinal;
	int64 lowest_open; /* no later chunk has a position below this */
	int64 highest;     /* no chunk so far has a position above this */
	TimestampTz sequenced_at;
	TransactionId xmin; /* of the chunk's row */
} LogChunk;

extern void chunks_append(const LogChunk *chunk, const Spans *positions);
extern LogChunk chunks_last(Snapshot snapshot);
extern int64 chunks_last_ordinal_before(Snapshot snapshot, TimestampTz time);
extern int64 chunks_retained_after(Snapshot snapshot);
extern Spans chunks_positions_after(Snapshot snapshot, int64 ordinal);
extern Spans chunks_positions_between(Snapshot snapshot, int64 after, int64 through);

/*
 * Reads messages in the stable order.  The row is NULL where one is gone from the log.  What the
 * visitor allocates in the current memory context is freed after each row.
 */
typedef bool (*OrderedVisitor)(int64 ordinal, const Row *row, void *arg);
extern void chunks_visit(Snapshot snapshot, int64 after, int64 through, OrderedVisitor visit,
						 void *arg);

/* A cursor is an ordinal in a form that sorts as text. */
#define CURSOR_TEXT_SIZE 17
extern void cursor_to_text(int64 ordinal, char text[CURSOR_TEXT_SIZE]);
extern int64 cursor_from_text(const char *text);

#endif
