/* A follower delivers its shares, as far as the leader has sequenced and fenced the log. */
#include "postgres.h"

#include "delivery/retention.h"
#include "log/fence.h"
#include "shared/registry.h"
#include "storage/catalog.h"
#include "worker/load.h"
#include "worker/role.h"

static LogFacts facts;
static Instant poll_at;

/* The latest of a session that waits for progress to be saved. */
static uint64 ticket_taken;
static uint64 ticket_saved;

static void
take_news(Agenda *agenda)
{
	uint64 unused;

	(void) registry_take_news(&unused);
	ticket_taken = registry_followers().ticket;
	facts = registry_status().log;
	agenda->save = ticket_taken > ticket_saved;
	poll_at = agenda->now + IDLE_POLL;
}

/* Ordinals mean nothing unless the leader speaks of the same tables. */
static bool
load(void)
{
	return facts.extension == catalog()->extension;
}

static void
before_delivery(const Agenda *agenda)
{
	if (facts.extension != catalog()->extension)
		return;
	fence_follow(facts.sendable_ordinal);
	retention_follow(&facts);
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
	ticket_saved = ticket_taken;
}

static Instant
end_turn(bool may_work)
{
	Load sample;

	if (load_sample(&sample))
		registry_publish_load(sample.divisible);
	registry_answer(ticket_saved);
	return NEVER;
}

static Instant
wanted_at(void)
{
	return registry_peek_news() || ticket_taken > ticket_saved ? 0 : poll_at;
}

const Role follower_role = {
	.take_news = take_news,
	.load = load,
	.before_delivery = before_delivery,
	.after_delivery = after_delivery,
	.after_commit = after_commit,
	.end_turn = end_turn,
	.round_wanted_at = wanted_at,
};
