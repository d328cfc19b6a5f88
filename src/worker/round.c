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

/* What lasts from one round to the next. */
typedef struct Rounds
{
	const Role *role;
	Oid extension; /* whose tables are in memory; InvalidOid until they are loaded */
	pg_uuid_t installation;
	Hold hold;
	bool read_only; /* so executors must wait */
	int64 fed_through;
	bool extension_was_absent;
	Instant earliest_at;
	Instant housekeeping_at;
} Rounds;

static Rounds rounds;

void
round_start(const Role *role)
{
	rounds.role = role;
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
	rounds.installation = installation_read_id();
	if ((rounds.hold = read_hold()) != HOLD_NONE || !rounds.role->load())
		return;
	rounds.extension = catalog()->extension;
	calls_start(mail_answer);
	reload_all_sinks();
}

/* Brings holds and sinks up to date with the snapshot. */
static void
follow_changes(Agenda *agenda)
{
	if (rounds.role->before_requests && rounds.role->before_requests())
		query_renew_snapshot();
	agenda->saw_requests = has_rows(catalog()->requests);
	if (agenda->saw_requests)
		reload_requested_sinks();

	/* In this order, no hold can slip in behind a request that has been taken. */
	if (agenda->saw_requests || rounds.hold != HOLD_NONE || has_rows(catalog()->holds))
		rounds.hold = read_hold();
}

/* Whether the tables have been emptied.  Without an installation, only the last chunk can tell. */
static bool
memory_is_stale(void)
{
	pg_uuid_t present = installation_read_id();

	if (rounds.extension != catalog()->extension || !uuids_equal(&present, &rounds.installation))
		return true;
	return installation_id_is_none(&present) && rounds.role->memory_is_stale &&
		   rounds.role->memory_is_stale();
}

static RoundResult
work(Agenda *agenda)
{
	if (memory_is_stale())
		return ROUND_ABANDON;
	follow_changes(agenda);
	if (rounds.hold == HOLD_COPY)
		return ROUND_ABANDON;

	rounds.read_only = read_only_is_on();
	agenda->running = rounds.hold == HOLD_NONE && !agenda->closing;
	agenda->housekeeping = agenda->running && agenda->now >= rounds.housekeeping_at;
	if (agenda->running)
		clock_watch_check();
	rounds.role->before_delivery(agenda);
	rounds.fed_through = fence_sendable();
	delivery_run_round(
		(DeliveryRound){agenda->running, agenda->save || agenda->closing, agenda->housekeeping});
	return rounds.role->after_delivery(agenda, &rounds.housekeeping_at);
}

static RoundResult
run_locked(Agenda *agenda)
{
	rounds.role->take_news(agenda);
	sinks_lock();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (rounds.extension == InvalidOid)
		load();

	RoundResult result = rounds.extension == InvalidOid ? ROUND_DONE : work(agenda);

	SPI_finish();
	PopActiveSnapshot();
	return result;
}

Instant
round_end_turn(bool may_work)
{
	return rounds.role->end_turn(may_work && !rounds.read_only);
}

static void
report_activity(CatalogAccess access)
{
	const char *activity = access != CATALOG_LOCKED_BY_US ? "waiting for a lock on the extension"
						   : rounds.hold != HOLD_NONE     ? "held"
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

	Assert(!IsTransactionState());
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
		rounds.role->after_commit(&agenda,
								  fence_sendable() > rounds.fed_through && round_allows_sending());
	pgstat_report_stat(false);
	report_activity(access);

	Instant ended = clock_now();
	Duration took = ended - started;

	load_note_round(took);
	rounds.extension_was_absent = access == CATALOG_ABSENT;
	if (access == CATALOG_BUSY || access == CATALOG_BEING_DROPPED)
		rounds.earliest_at = ended + LOCKED_RETRY;
	else
		rounds.earliest_at = ended + (took > SHORT_ROUND ? Min(took, LONGEST_REST) : 0);
	return result;
}

Instant
round_wanted_at(void)
{
	Instant at = rounds.extension_was_absent ? 0 : rounds.role->round_wanted_at();

	if (rounds.extension != InvalidOid)
		at = Min(at, delivery_round_wanted_at());
	if (round_allows_sending())
		at = fence_sendable() > rounds.fed_through ? 0 : Min(at, rounds.housekeeping_at);
	return Max(at, rounds.earliest_at);
}

bool
round_allows_sending(void)
{
	return rounds.extension != InvalidOid && rounds.hold == HOLD_NONE;
}

/* When a dispatcher is next needed, if no session asks for one. */
Instant
round_next_work_at(void)
{
	Instant now = clock_now();

	if (!round_allows_sending())
		return rounds.hold == HOLD_NONE ? now : NEVER;

	Instant sinks_at = delivery_next_work_at();
	Instant others_at = rounds.role->next_work_at ? rounds.role->next_work_at() : NEVER;

	return Max(now, Min(sinks_at, others_at));
}
