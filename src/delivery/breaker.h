/*
 * Tells a sink that is down from messages that are poisoned.  It touches no server state.
 *
 * While the breaker is open the backlog stays in the log, failures are not charged to messages, and
 * single probes go out at growing intervals.  Any sign that the receiver works closes it.
 *
 *   CLOSED --- first attempts fail on several keys ---> FAILING -------+
 *   CLOSED --- the receiver cannot be reached --------> UNREACHABLE ---+--- it works ---> CLOSED
 *   any ------ the receiver asks for a pause ---------> THROTTLED ---- the next send ---> CLOSED
 *
 * Each failed probe decides anew between FAILING and UNREACHABLE.
 */
#ifndef DELIVERY_BREAKER_H
#define DELIVERY_BREAKER_H

#include "drivers/driver.h"

typedef enum BreakerState
{
	BREAKER_CLOSED,
	BREAKER_FAILING, /* across keys; that may yet prove to be several poisoned messages */
	BREAKER_UNREACHABLE,
	BREAKER_THROTTLED,
} BreakerState;

typedef struct Breaker
{
	BreakerState state;
	int suspicion;
	uint32 last_key;
	Duration max_pause; /* the sink's max_backoff */
	Duration pause;
	Instant opened_at;
	Instant last_probe_at;
	Instant next_probe_at;
} Breaker;

/* A message's later failures say nothing new about the sink, nor do those of the same key. */
typedef struct Evidence
{
	bool first_failure;
	uint32 key; /* a hash; 0 for a message with no key */
} Evidence;

static inline bool
breaker_is_down(const Breaker *breaker)
{
	return breaker->state == BREAKER_FAILING || breaker->state == BREAKER_UNREACHABLE;
}

extern bool breaker_record(Breaker *breaker, const Report *report, Evidence evidence, Instant now);
extern Instant breaker_allows_at(const Breaker *breaker, bool untried_message);
extern void breaker_note_send(Breaker *breaker, Instant now);
extern void breaker_probe_now(Breaker *breaker);
extern void breaker_restore(Breaker *breaker, BreakerState state, Instant now, Instant retry_at);
extern void breaker_limit_pause(Breaker *breaker, Duration max_pause);
extern void breaker_reset(Breaker *breaker);

#endif
