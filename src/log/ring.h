/*
 * The log is a ring of tables.  Producers append to the current one, though any would be correct,
 * and a segment is emptied whole once all its messages have expired.
 */
#ifndef LOG_RING_H
#define LOG_RING_H

#include "utils/snapshot.h"

#define NO_SEGMENT (-1)

/* A segment whose messages all come at or before an ordinal that is past retention. */
typedef struct Expiry
{
	int segment;
	int64 through;
} Expiry;

typedef enum RingLock
{
	RING_BUSY,
	RING_EXPIRED,
	RING_NOT_EXPIRED, /* a late commit has added to it */
} RingLock;

extern int ring_choose_segment(int current);
extern Expiry ring_find_expired(Snapshot snapshot, int current);
extern RingLock ring_try_lock(const Expiry *expiry);
extern void ring_truncate(const Expiry *expiry);

#endif
