/* A follower delivers its shares, as far as the leader has sequenced and fenced the log. */
#include "postgres.h"

#include "pgstat.h"
#include "postmaster/interrupt.h"

#include "delivery/delivery.h"
#include "delivery/retention.h"
#include "delivery/sink.h"
#include "log/fence.h"
#include "shared/registry.h"
#include "storage/catalog.h"
#include "worker/load.h"
#include "worker/role.h"
#include "worker/stopping.h"
#include "worker/tickets.h"

typedef struct Follower
{
	LogFacts facts; /* as the leader last published them */
	Tickets tickets;
	Instant poll_at;
	Instant halt;          /* the leader's, as of this turn; 0 if there is none */
	Instant crowded_since; /* NEVER unless something waits for a worker slot */
} Follower;

static Follower follower = {.crowded_since = NEVER};

/* A follower can be up before its leader has said so, and would then think itself one too many. */
static void
start(void)
{
	while (!followers_include(registry_followers(), registry_own_number()))
	{
		if (ShutdownRequestPending)
			stopping_exit(NEVER);
		clock_sleep_until(NEVER);
	}
	pgstat_report_appname(psprintf("saga_outbox dispatcher %d", registry_own_number() + 1));
}

static void
take_news(Agenda *agenda)
{
	uint64 unused;

	(void) registry_take_news(&unused);

	uint64 ticket = registry_followers().ticket;

	agenda->save = ticket > follower.tickets.at[TICKET_DONE];
	if (agenda->save)
		follower.tickets.at[TICKET_TAKEN] = ticket;
	follower.facts = registry_status().log;
	follower.poll_at = agenda->now + IDLE_POLL;
}

/* Ordinals mean nothing unless the leader speaks of the same tables. */
static bool
load(void)
{
	return follower.facts.extension == catalog()->extension;
}

static void
before_delivery(const Agenda *agenda)
{
	if (follower.facts.extension != catalog()->extension)
		return;
	fence_follow(follower.facts.sendable_ordinal);
	retention_follow(&follower.facts);
}

static RoundResult
after_delivery(const Agenda *agenda, Instant *housekeeping_at)
{
	if (agenda->housekeeping)
		*housekeeping_at = agenda->now + IDLE_POLL;
	return ROUND_DONE;
}

static void
after_commit(const Agenda *agenda, bool more_to_feed)
{
	tickets_advance(&follower.tickets, TICKET_TAKEN, TICKET_DONE);
}

static bool
is_dismissed(void)
{
	return all_sinks == NIL && registry_own_number() >= registry_followers().size;
}

/*
 * When a slot is needed, the leader has us hand our sinks over one by one, so that a slow one holds
 * up no other.  We abandon those that are left if that takes too long, or cannot be done.
 */
static Instant
review_slot(Instant now)
{
	if (is_dismissed())
		stopping_exit(NEVER);
	follower.crowded_since = registry_is_crowded() ? Min(follower.crowded_since, now) : NEVER;
	if (follower.crowded_since != NEVER && (now >= follower.crowded_since + END_OF_TURN_GRACE ||
											(sinks_are_all_locked() && delivery_in_flight() == 0)))
		stopping_drain(now);
	return NEVER;
}

static bool
is_halted(void)
{
	follower.halt = registry_followers().halt;
	return follower.halt != 0;
}

static Instant
end_turn(bool may_work)
{
	Load sample;

	if (load_sample(&sample))
		registry_publish_load(sample.divisible, sample.has_slow_request);
	if (follower.halt != 0 && delivery_in_flight() == 0)
		registry_note_halted(follower.halt);
	registry_answer(follower.tickets.at[TICKET_DONE]);
	return is_dismissed() ? 0 : NEVER;
}

static Instant
wanted_at(void)
{
	return registry_peek_news() || follower.tickets.at[TICKET_TAKEN] != 0 ? 0 : follower.poll_at;
}

const Role follower_role = {
	.start = start,
	.take_news = take_news,
	.load = load,
	.before_delivery = before_delivery,
	.after_delivery = after_delivery,
	.after_commit = after_commit,
	.review_slot = review_slot,
	.round_wanted_at = wanted_at,
	.is_halted = is_halted,
	.end_turn = end_turn,
};
