/*
 * An alarm is a condition that raises one alert, however long it lasts.  A sink has two: its
 * receiver is down, and its backlog is old.
 *
 *   QUIET --- the condition is seen ---> DUE --- a round sounds it ---> RAISED
 *     ^                                   |                               |
 *     +------- the condition is over -----+-------------------------------+
 *
 * RAISED is saved with the progress, in the transaction that enqueues the alert, so a restart
 * neither repeats the alert nor loses it.
 */
#ifndef DELIVERY_ALARMS_H
#define DELIVERY_ALARMS_H

#include "delivery/sink.h"

extern void alarms_restore(Sink *sink, bool down, bool old_backlog);
extern void alarms_after_failure(Sink *sink, const Message *message, Instant now);
extern bool alarms_are_due(const Sink *sink);

/* These run in a round, before the sink's progress is saved. */
extern void alarms_review(Sink *sink);
extern void alarms_sound(Sink *sink);

static inline void
alarms_after_success(Sink *sink)
{
	sink->alarms.down = ALARM_QUIET;
}

#endif
