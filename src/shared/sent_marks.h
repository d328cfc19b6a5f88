/*
 * How far in the log a dispatcher may have sent, which it leaves for the next holder of its share.
 * Without a mark, that one must assume that any message in the log may have been sent.
 *
 * A mark is taken away before its lanes are sent from again, so it is never out of date.  It is
 * only in memory, because after a restore or a failover a stored one would not know what was sent
 * later.  To lose a mark is always safe.
 */
#ifndef SHARED_SENT_MARKS_H
#define SHARED_SENT_MARKS_H

#define NO_SENT_MARK PG_INT64_MAX

/* Needs a transaction.  Returns a position, or NO_SENT_MARK unless all those lanes have one. */
extern int64 sent_marks_take(int32 sink_id, uint64 lanes);

/* For a process that has taken these lanes, and will send no more from them.  It raises no error.
 */
extern void sent_marks_leave(int32 sink_id, uint64 lanes, int64 position);

#endif
