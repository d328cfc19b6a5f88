#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "utils/snapmgr.h"

#include "delivery/delivery.h"
#include "delivery/retention.h"
#include "delivery/reload.h"
#include "log/fence.h"
#include "log/sequencer.h"
#include "saga/mail.h"
#include "shared/registry.h"
#include "storage/catalog.h"
#include "storage/installation.h"
#include "storage/table.h"
#include "util/fault.h"
#include "util/ids.h"
#include "worker/clock_watch.h"
#include "worker/load.h"
#include "worker/missing_owners.h"
#include "worker/pool.h"
#include "worker/read_only.h"
#include "worker/role.h"

#define LOCKED_RETRY MILLISECONDS(50)

/* After a longer round than this, sockets get as much time as it took. */
#define SHORT_ROUND 500
#define LONGEST_REST MILLISECONDS(20)

typedef enum Hold
{
	HOLD_NONE,
	HOLD_BY_OPERATOR,
	HOLD_COPY, /* restored, being restored, recovered or copied */
} Hold;

static Oid extension; /* whose tables are in memory; InvalidOid until they are loaded */
static pg_uuid_t installation;
static Hold hold;
static bool read_only; /* so executors must wait */
static int64 fed_through;

static bool extension_was_absent;
static Instant earliest_round;
static Instant housekeeping_at;

static const Role *
role(void)
{
	return registry_is_leader() ? &leader_role : &follower_role;
}

static Hold
read_hold(void)
{
	static Statement query = {"SELECT saga_outbox.hold_reason()"};

	query_run(&query, NULL);

	const char *reason = query_text(0, 0);

	return !reason ? HOLD_NONE : strcmp(reason, "operator") == 0 ? HOLD_BY_OPERATOR : HOLD_COPY;
}

static bool
has_rows(Oid table)
{
	Datum unused;

	return table_first_value(table, GetActiveSnapshot(), &unused);
}

static void
load(void)
{
	installation_note_server();
	installation = installation_read_id();
	if ((hold = read_hold()) != HOLD_NONE || !role()->load())
		return;
	extension = catalog()->extension;
	calls_start(mail_answer);
	reload_all_sinks();
}

void
round_renew_snapshot(void)
{
	CommandCounterIncrement();
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* Brings holds and sinks up to date with the snapshot. */
static void
follow_changes(Agenda *agenda)
{
	if (role()->before_requests && role()->before_requests())
		round_renew_snapshot();
	agenda->saw_requests = has_rows(catalog()->requests);
	if (agenda->saw_requests)
		reload_requested_sinks();

	/* In this order, no hold can slip in behind a request that has been taken. */
	if (agenda->saw_requests || hold != HOLD_NONE || has_rows(catalog()->holds))
		hold = read_hold();
}

/* Whether the tables have been emptied.  Without an installation, only the last chunk can tell. */
static bool
memory_is_stale(void)
{
	pg_uuid_t present = installation_read_id();

	if (extension != catalog()->extension || !uuids_equal(&present, &installation))
		return true;
	return installation_id_is_none(&present) && registry_is_leader() &&
		   chunks_last(GetActiveSnapshot()).last_ordinal != sequencer_last_chunk()->last_ordinal;
}

static RoundResult
work(Agenda *agenda)
{
	if (memory_is_stale())
		return ROUND_ABANDON;
	follow_changes(agenda);
	if (hold == HOLD_COPY)
		return ROUND_ABANDON;

	read_only = read_only_is_on();
	agenda->running = hold == HOLD_NONE && !agenda->closing;
	agenda->housekeeping = agenda->running && agenda->now >= housekeeping_at;
	if (agenda->running)
		clock_watch_check();
	role()->before_delivery(agenda);
	fed_through = fence_sendable();
	delivery_run_round(
		(DeliveryRound){agenda->running, agenda->save || agenda->closing, agenda->housekeeping});
	if (agenda->housekeeping && registry_is_leader())
		missing_owners_tend();
	return role()->after_delivery(agenda, &housekeeping_at);
}

static RoundResult
run_locked(Agenda *agenda)
{
	role()->take_news(agenda);
	sinks_lock();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (extension == InvalidOid)
		load();

	RoundResult result = extension == InvalidOid ? ROUND_DONE : work(agenda);

	SPI_finish();
	PopActiveSnapshot();
	return result;
}

Instant
round_end_turn(bool may_work)
{
	return role()->end_turn(may_work && !read_only);
}

static void
report_activity(CatalogAccess access)
{
	const char *activity = access != CATALOG_LOCKED_BY_US ? "waiting for a lock on the extension"
						   : hold != HOLD_NONE            ? "held"
						   : fence_sendable() < sequencer_last_chunk()->last_ordinal
							   ? "waiting for the synchronous standby"
							   : delivery_describe();

	pgstat_report_activity(STATE_IDLE, activity);
}

RoundResult
round_run(bool closing)
{
	MemoryContext caller = CurrentMemoryContext;
	Instant started = clock_now();
	RoundResult result = ROUND_DONE;
	Agenda agenda = {started, closing};

	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, NULL);
	StartTransactionCommand();
	retention_give_way();

	CatalogAccess access = catalog_try_lock();

	if (access == CATALOG_LOCKED_BY_US)
		result = run_locked(&agenda);
	else if (access == CATALOG_BEING_DROPPED)
		pool_interrupt();
	else if (access == CATALOG_ABSENT)
	{
		uint64 ticket;

		/* Only news that may be of a later CREATE EXTENSION should bring a dispatcher back. */
		result = registry_take_news(&ticket) ? ROUND_DONE : ROUND_NO_EXTENSION;
	}

	/* A commit of ours that appended to the log wakes us like any other. */
	if (result == ROUND_ABANDON)
		AbortCurrentTransaction();
	else
		CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	if (result == ROUND_ABANDON)
		return result;
	FAULT_POINT("round_committed");
	fence_after_commit();
	if (access == CATALOG_LOCKED_BY_US)
		role()->after_commit(&agenda, fence_sendable() > fed_through && round_allows_sending());
	pgstat_report_stat(false);
	report_activity(access);

	Instant ended = clock_now();
	Duration took = ended - started;

	load_note_round(took);
	extension_was_absent = access == CATALOG_ABSENT;
	if (access == CATALOG_BUSY || access == CATALOG_BEING_DROPPED)
		earliest_round = ended + LOCKED_RETRY;
	else
		earliest_round = ended + (took > SHORT_ROUND ? Min(took, LONGEST_REST) : 0);
	return result;
}

Instant
round_wanted_at(void)
{
	Instant at = extension_was_absent ? 0 : role()->round_wanted_at();

	if (extension != InvalidOid)
		at = Min(at, delivery_round_wanted_at());
	if (round_allows_sending())
		at = fence_sendable() > fed_through ? 0 : Min(at, housekeeping_at);
	return Max(at, earliest_round);
}

bool
round_allows_sending(void)
{
	return extension != InvalidOid && hold == HOLD_NONE;
}

/* When a dispatcher is next needed, if no session asks for one. */
Instant
round_next_work_at(void)
{
	Instant now = clock_now();

	if (!round_allows_sending())
		return hold == HOLD_NONE ? now : NEVER;

	Instant sinks_at = delivery_next_work_at();
	Instant others_at = role()->next_work_at ? role()->next_work_at() : NEVER;

	return Max(now, Min(sinks_at, others_at));
}
