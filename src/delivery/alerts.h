/* Alerts are logged, and enqueued on saga_outbox.alert.* so that any sink can carry them. */
#ifndef DELIVERY_ALERTS_H
#define DELIVERY_ALERTS_H

#include "delivery/sink.h"

extern void alerts_init(Sink *sink);
extern void alert_dead_letter(Sink *sink, const Message *message, Instant now);
extern void alert_messages_missing(Sink *sink);
extern void alert_sink_paused(Sink *sink);
extern void alerts_after_failure(Sink *sink, const Message *message, Instant now);
extern void alerts_report_dead_letters(Sink *sink);
extern void alerts_review(Sink *sink, Instant now);
extern void alerts_sound_alarms(Sink *sink); /* before its progress is saved */

extern bool alerts_are_waiting(const Sink *sink);
extern void alerts_enqueue(void);

#endif
