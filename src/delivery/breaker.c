#include "postgres.h"

#include "delivery/breaker.h"

/* Eight keys that fail in a row open the breaker; two do if the receiver says it is unavailable. */
#define SUSPICION_TO_OPEN 8
#define SUSPICION_OF_UNAVAILABLE 4

/* A breaker that opened by chance costs almost nothing, and an outage ends within seconds. */
#define FIRST_PAUSE MILLISECONDS(10)
#define LONGEST_PAUSE SECONDS(5)

/* So that poisoned messages cannot keep a good one waiting. */
#define LONGEST_PAUSE_FOR_UNTRIED MILLISECONDS(250)

static void
open_breaker(Breaker *breaker, BreakerState state, Instant now)
{
	if (breaker->state == BREAKER_CLOSED)
	{
		breaker->opened_at = breaker->last_probe_at = now;
		breaker->pause = Min(FIRST_PAUSE, breaker->max_pause);
		breaker->next_probe_at = now + breaker->pause;
	}
	breaker->state = state;
}

static bool
suspect_outage(Breaker *breaker, Outcome outcome, Evidence evidence)
{
	if (!evidence.first_failure || (evidence.key != 0 && evidence.key == breaker->last_key))
		return false;
	breaker->last_key = evidence.key;
	breaker->suspicion += outcome == OUTCOME_UNAVAILABLE ? SUSPICION_OF_UNAVAILABLE : 1;
	return breaker->suspicion >= SUSPICION_TO_OPEN;
}

/* Returns whether the attempt counts against the message. */
bool
breaker_record(Breaker *breaker, const Report *report, Evidence evidence, Instant now)
{
	bool throttled = breaker->state == BREAKER_THROTTLED;

	switch (report->outcome)
	{
		case OUTCOME_DELIVERED:
		case OUTCOME_REFUSED:
			breaker->state = throttled ? BREAKER_THROTTLED : BREAKER_CLOSED;
			breaker->suspicion = 0;
			breaker->last_key = 0;
			return true;
		case OUTCOME_GONE:
			return false;
		case OUTCOME_THROTTLED:
			breaker->next_probe_at = Max(throttled ? breaker->next_probe_at : 0,
										 now + Min(report->retry_after, breaker->max_pause));
			breaker->state = BREAKER_THROTTLED;
			return false;
		case OUTCOME_UNREACHABLE:
			if (!throttled)
				open_breaker(breaker, BREAKER_UNREACHABLE, now);
			return false;
		default:
			if (breaker->state == BREAKER_CLOSED &&
				!suspect_outage(breaker, report->outcome, evidence))
				return true;
			if (!throttled)
				open_breaker(breaker, BREAKER_FAILING, now);
			return false;
	}
}

Instant
breaker_allows_at(const Breaker *breaker, bool untried_message)
{
	if (breaker->state == BREAKER_CLOSED)
		return 0;
	if (breaker->state == BREAKER_FAILING && untried_message)
		return Min(breaker->next_probe_at, breaker->last_probe_at + LONGEST_PAUSE_FOR_UNTRIED);
	return breaker->next_probe_at;
}

/* Probes go by the clock, so one that hangs does not hold up the next. */
void
breaker_note_send(Breaker *breaker, Instant now)
{
	if (breaker->state == BREAKER_THROTTLED)
		breaker->state = BREAKER_CLOSED;
	if (breaker->state == BREAKER_CLOSED)
		return;
	breaker->pause =
		Min(Max(breaker->pause * 2, FIRST_PAUSE), Min(LONGEST_PAUSE, breaker->max_pause));
	breaker->last_probe_at = now;
	breaker->next_probe_at = now + breaker->pause;
}

void
breaker_probe_now(Breaker *breaker)
{
	breaker->pause = 0;
	breaker->next_probe_at = 0;
}

/* Takes over from an earlier dispatcher. */
void
breaker_restore(Breaker *breaker, BreakerState state, Instant now, Instant retry_at)
{
	breaker->state = state;
	breaker->opened_at = now;
	breaker->next_probe_at = retry_at;
}

void
breaker_limit_pause(Breaker *breaker, Duration max_pause)
{
	breaker->max_pause = max_pause;
}

void
breaker_reset(Breaker *breaker)
{
	*breaker = (Breaker){.max_pause = breaker->max_pause};
}
