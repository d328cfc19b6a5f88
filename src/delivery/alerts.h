/*
 * Alerts are logged, and enqueued on saga_outbox.alert.* so that any sink can carry them.  They can
 * be raised outside a transaction, and wait in memory until the next round enqueues them.
 */
#ifndef DELIVERY_ALERTS_H
#define DELIVERY_ALERTS_H

#include "delivery/sink.h"

extern void alert_raise(Sink *sink, const char *kind, const char *summary, const char *members);
extern void alert_dead_letter(Sink *sink, const Message *message, Instant now);
extern void alerts_report_dead_letters(Sink *sink, bool at_once, Instant now);
extern bool alerts_are_waiting(void);
extern void alerts_enqueue(void);

#endif
