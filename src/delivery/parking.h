/*
 * A message that cannot simply be sent gets a row of its own in saga_outbox.parked: a retry, one
 * behind a failing key, a dead letter.  Changes are gathered as verdicts and recorded in the
 * transaction that saves the sink's progress, so a message is always in the one or the other.
 */
#ifndef DELIVERY_PARKING_H
#define DELIVERY_PARKING_H

#include "delivery/sink.h"

/* The names are those that saga_outbox.record_verdicts() knows. */
typedef enum VerdictKind
{
	VERDICT_BLOCKED, /* send it when it is the first of its key */
	VERDICT_RETRYING,
	VERDICT_DEAD,
	VERDICT_EXPIRED,
	VERDICT_DELIVERED,
	VERDICT_FORGET, /* delivered, with nothing worth remembering */
} VerdictKind;

extern void parking_add_row(Sink *sink, const Row *row, int64 ordinal);
extern void parking_settle(Delivery *delivery, VerdictKind kind, TimestampTz next_attempt_at,
						   const char *error);
extern void parking_move_waiting(Sink *sink, KeyQueue *queue);
extern void parking_evict_window(Sink *sink);
extern void parking_record(Sink *sink);

extern bool parking_holds_key(Sink *sink, const Row *row);
extern void parking_end_lookups(void);
extern TimestampTz parking_oldest_blocked(Sink *sink, TimestampTz cutoff);
extern void parking_note_due(Sink *sink, DuePlace first, Instant again_at);
extern void parking_review(Sink *sink);
extern void parking_reload(Sink *sink);

#endif
