/*
 * The log is a ring of tables.  Producers append to the current one, though any would be correct,
 * and a segment is emptied whole once all its messages have expired.
 */
#ifndef LOG_RING_H
#define LOG_RING_H

#define NOTHING_EXPIRED (-1)

extern int ring_choose_segment(int current);
extern int64 ring_expired_through(int current);
extern uint32 ring_lock_expired(int current, int64 through, bool *any_busy);
extern void ring_truncate(uint32 segments, int64 through);

#endif
