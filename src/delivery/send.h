/*
 * Hands ready messages to drivers, within each sink's limits, and acts on the results.
 *
 * Sending happens between rounds, outside any transaction, so a slow receiver holds no lock or
 * snapshot.  A result changes only memory, and the next round writes it.
 */
#ifndef DELIVERY_SEND_H
#define DELIVERY_SEND_H

#include "delivery/sink.h"

extern void send_consider(Sink *sink);
extern void send_forget(Sink *sink);
extern Instant send_ready(void);

/* Whether a handover would have to wait for a request that is at least that old. */
extern bool send_awaits_answer_since(Instant time);

/*
 * Messages sent, with each batch counted as full.  The divisible ones are those that a second
 * dispatcher would speed up: single HTTP requests.  Batches and brokers cost a dispatcher little
 * beyond reading the log, which each must do; and after a handover, a sink with a verifier asks
 * about its whole backlog.
 */
typedef struct SendCounts
{
	uint64 all;
	uint64 divisible;
} SendCounts;

/* Since the last call. */
extern SendCounts send_take_counts(void);

#endif
