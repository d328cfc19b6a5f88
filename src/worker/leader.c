/*
 * The leader sequences the log, releases delayed messages, keeps executors and followers, assigns
 * the sinks and removes what has expired.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "delivery/assign.h"
#include "delivery/retention.h"
#include "drivers/network.h"
#include "log/append.h"
#include "log/topic_counts.h"
#include "log/fence.h"
#include "log/schedule.h"
#include "log/sequencer.h"
#include "saga/overdue.h"
#include "worker/follower_pool.h"
#include "worker/database_settings.h"
#include "worker/pool.h"
#include "worker/role.h"

/* The end of a gap's last owner wakes nobody. */
#define GAP_POLL MILLISECONDS(50)

static LogFacts facts;
static bool followers_changed;

/* At once when quiet, and in batches under load. */
static TokenBucket passes = {MILLISECONDS(5), 16};
static bool pass_unfinished;

/* A session that syncs is answered once what it has committed has been handed to the drivers. */
static uint64 ticket_taken;
static uint64 ticket_sequenced;
static uint64 ticket_fed;
static bool save_wanted;

static Instant poll_at;
static Instant schedule_at;

/* What the news asks of the current round. */
static bool pass_due;
static bool survey_due;
static TimestampTz earliest_scheduled;

static Instant
pass_wanted_at(void)
{
	uint32 news = registry_peek_news();

	if (pass_unfinished || (news & (NEWS_SYNC | NEWS_SAGA)))
		return 0;
	return Min(poll_at, news ? bucket_ready_at(&passes) : NEVER);
}

static void
take_news(Agenda *agenda)
{
	pass_due = !agenda->closing && pass_wanted_at() <= agenda->now;
	survey_due = false;
	if (pass_due)
	{
		uint64 ticket;
		uint32 news = registry_take_news(&ticket);

		if (news & NEWS_SYNC)
			ticket_taken = ticket;
		save_wanted |= (news & NEWS_SAVE) != 0;
		if (news & NEWS_SCHEDULE)
			schedule_at = 0;
		survey_due = news & NEWS_SAGA;
		poll_at = agenda->now + IDLE_POLL;
	}
	agenda->save = save_wanted;
	earliest_scheduled = registry_take_scheduled();
}

static bool
load(void)
{
	database_settings_adopt();
	facts = log_survey();
	registry_publish(&facts);
	registry_note_handover();
	sequencer_start(GetActiveSnapshot());
	pool_recover();

	/* Now, or sinks that were split rightly would first be gathered into one share. */
	(void) followers_tend();
	return true;
}

static bool
before_requests(void)
{
	followers_changed = false;
	return assign_review();
}

static void
sequence(Instant now)
{
	int64 before = sequencer_last_chunk()->last_ordinal;

	pass_unfinished = !sequencer_pass(GetActiveSnapshot());
	if (sequencer_last_chunk()->last_ordinal > before)
	{
		bucket_take(&passes, now);
		round_renew_snapshot();
		topic_counts_take_if_due(before, sequencer_last_chunk()->last_ordinal);
	}
	if (sequencer_has_gaps())
		poll_at = now + GAP_POLL;
}

/* The pass comes first, because later steps may append to the log. */
static void
before_delivery(const Agenda *agenda)
{
	if (agenda->running && pass_due)
		sequence(agenda->now);
	else if (!agenda->running)
		pass_unfinished = false;
}

static RoundResult
after_delivery(const Agenda *agenda, Instant *housekeeping_at)
{
	/* COMMIT PREPARED tells nobody what it has scheduled. */
	schedule_look_back(agenda->housekeeping ? DT_NOBEGIN : earliest_scheduled);
	if (agenda->running && (agenda->now >= schedule_at || agenda->housekeeping))
		schedule_at = clock_from_wall(schedule_release_due());
	if (survey_due || agenda->housekeeping || agenda->closing || pool_wants_survey())
		pool_survey();
	if (!agenda->housekeeping)
		return ROUND_DONE;
	overdue_review(agenda->now);
	*housekeeping_at = retention_run(&facts, agenda->now);
	return database_settings_have_changed() || network_rule_has_changed() ? ROUND_RESTART
																		  : ROUND_DONE;
}

/* Only now can followers see the chunk. */
static void
after_commit(const Agenda *agenda, bool more_to_feed)
{
	bool more_is_sendable = fence_sendable() > facts.sendable_ordinal;

	facts.highest_position = Max(facts.highest_position, sequencer_last_chunk()->highest);
	facts.sendable_ordinal = fence_sendable();
	facts.durable_ordinal = fence_durable();
	registry_publish(&facts);
	if (more_is_sendable || agenda->saw_requests)
		registry_wake_followers();

	ticket_fed = Max(ticket_fed, ticket_sequenced);
	ticket_sequenced = 0;
	if (pass_unfinished || ticket_taken == 0)
		return;
	*(more_to_feed ? &ticket_sequenced : &ticket_fed) = ticket_taken;
	ticket_taken = 0;
}

static Instant
end_turn(bool may_work)
{
	Instant pool_at = pool_tend(may_work);

	/* Also while held, when followers must still be able to leave. */
	if (facts.extension != InvalidOid)
		followers_changed |= followers_tend();
	if (ticket_fed != 0 && save_wanted)
		registry_ask_followers_to_save(ticket_fed);
	if (ticket_fed != 0)
		registry_answer(ticket_fed);
	save_wanted &= ticket_taken != 0 || ticket_sequenced != 0;
	ticket_fed = 0;
	return pool_at;
}

static Instant
wanted_at(void)
{
	if (followers_changed || (round_allows_sending() && pool_wants_survey()))
		return 0;
	return Min(pass_wanted_at(), round_allows_sending() ? schedule_at : NEVER);
}

static Instant
next_work_at(void)
{
	Instant now = clock_now();
	Instant sagas_at = pool_next_work_at();
	Instant visit_at =
		now + (sequencer_has_gaps() || assign_awaits_lock() ? IDLE_POLL : SECONDS(60));

	if (pass_unfinished || followers_changed || followers_exist())
		return now;
	return Min(sagas_at, Min(schedule_at, visit_at));
}

const Role leader_role = {
	.take_news = take_news,
	.load = load,
	.before_requests = before_requests,
	.before_delivery = before_delivery,
	.after_delivery = after_delivery,
	.after_commit = after_commit,
	.end_turn = end_turn,
	.round_wanted_at = wanted_at,
	.next_work_at = next_work_at,
};
