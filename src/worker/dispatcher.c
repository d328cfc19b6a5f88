/*
 * A dispatcher has one loop: run a round if one is wanted, hand ready messages to the drivers,
 * wait.  It runs no user code and waits for no socket, no standby and no session's lock.  On any
 * error it exits, and its successor goes on from the saved progress.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "delivery/delivery.h"
#include "delivery/send.h"
#include "delivery/reload.h"
#include "drivers/network.h"
#include "log/fence.h"
#include "shared/jobs.h"
#include "shared/registry.h"
#include "shared/workers.h"
#include "util/event_loop.h"
#include "util/thread.h"
#include "worker/follower_pool.h"
#include "worker/environment.h"
#include "worker/pool.h"
#include "worker/round.h"

/* Time for answers to come in, so that a clean stop repeats nothing. */
#define STOP_GRACE SECONDS(1)
#define RESTART_RETRY SECONDS(5)
#define RESTART_PATIENCE SECONDS(30) /* a busy receiver may never leave a quiet moment */
#define RESTART_AFTER_ERROR SECONDS(2)
#define DATABASE_LOCK_POLL MILLISECONDS(500)

/* When there are more databases than worker slots. */
#define LONGEST_TURN SECONDS(2)
#define END_OF_TURN_GRACE SECONDS(35) /* or a slow receiver would never get to answer */
#define IDLE_BEFORE_LEAVING MILLISECONDS(25)

static NoteKind farewell = NOTE_FAILED;
static Instant come_back_at;

static Instant started_at;
static Instant database_check_at;
static Instant crowding_check_at;

static bool stopping;
static bool making_way;               /* for another database, as soon as our executor has gone */
static Instant place_in_line = NEVER; /* with the launcher, if we leave without having had a turn */
static Instant stop_deadline = NEVER;

/* A restart for new settings is put off if requests do not end soon. */
static Instant restart_given_up_at = NEVER;
static Instant next_restart_at;

static void
on_terminate(SIGNAL_ARGS)
{
	/* A wait for another dispatcher is short, but for a system catalog there is no telling. */
	if (MyProc && MyProc->waitLock && MyProc->waitLock->tag.locktag_type != LOCKTAG_ADVISORY)
		die(postgres_signal_arg);
	else
		SignalHandlerForShutdownRequest(postgres_signal_arg);
}

static void
release(int code, Datum arg)
{
	delivery_leave_marks();
	pool_terminate();
	followers_terminate();
	registry_release_database(farewell, farewell == NOTE_FAILED ? clock_now() + RESTART_AFTER_ERROR
																: come_back_at);
}

static void
leave(Instant until)
{
	farewell = NOTE_WANTED;
	come_back_at = until;
	proc_exit(0);
}

static void
begin_stopping(Instant deadline)
{
	stopping = true;
	stop_deadline = Min(stop_deadline, deadline);
}

/* Called about once a second while our settings are out of date. */
static void
seek_restart(Instant now)
{
	static Instant first_sought_at;
	static Instant last_sought_at;

	if (now > last_sought_at + RESTART_RETRY)
		first_sought_at = now;
	last_sought_at = now;
	if (now >= first_sought_at + RESTART_PATIENCE)
		ShutdownRequestPending = true;
	else if (now >= next_restart_at)
	{
		begin_stopping(NEVER);
		restart_given_up_at = now + STOP_GRACE;
		come_back_at = 0;
		registry_halt_followers(restart_given_up_at);
	}
}

static void
run_round(void)
{
	switch (round_run(stopping))
	{
		case ROUND_DONE:
			break;
		case ROUND_RESTART:
			seek_restart(clock_now());
			break;
		case ROUND_ABANDON:
			leave(clock_now());
			break;
		case ROUND_NO_EXTENSION:
			leave(NEVER);
			break;
	}
}

static bool
is_dismissed(void)
{
	return !registry_is_leader() && all_sinks == NIL &&
		   registry_own_number() >= registry_followers().size;
}

/* A follower hands its sinks over one by one, so that a slow one holds up no other. */
static bool
must_abandon_shares(Instant now)
{
	static Instant crowded_since = NEVER;

	crowded_since = registry_is_crowded() ? Min(crowded_since, now) : NEVER;
	return crowded_since != NEVER && (now >= crowded_since + END_OF_TURN_GRACE ||
									  (sinks_are_all_locked() && delivery_in_flight() == 0));
}

/*
 * Gives the database's slots to another that waits: see shared/registry_slots.c.  Messages go on
 * being delivered for as long as an executor is finishing a function.  Returns when to look again.
 */
static Instant
take_turns(Instant now)
{
	SlotDemand others = registry_slot_demand();

	/* Followers and further executors make room first, and that may be enough. */
	if (followers_exist())
		crowding_check_at = now + LONGEST_TURN;
	making_way &= others.database_waits;
	if (!others.database_waits || pool_size() > 1)
		return NEVER;
	if (now >= crowding_check_at)
	{
		crowding_check_at = now + IDLE_BEFORE_LEAVING;
		if (others.must_break_tie)
			place_in_line = started_at;
		making_way |= others.must_break_tie || now >= started_at + LONGEST_TURN ||
					  round_next_work_at() > crowding_check_at;
	}
	if (making_way && pool_size() == 0)
		begin_stopping(now + END_OF_TURN_GRACE);
	return crowding_check_at;
}

/* Returns when to look again. */
static Instant
look_for_reasons_to_stop(Instant now)
{
	bool in_the_way = false;

	if (now >= database_check_at)
	{
		in_the_way = environment_database_is_wanted(MyDatabaseId);
		database_check_at = now + DATABASE_LOCK_POLL;
	}
	if (ShutdownRequestPending || in_the_way)
	{
		if (stop_deadline == NEVER)
			followers_terminate();
		begin_stopping(now + STOP_GRACE);
		come_back_at = 0;
	}

	if (is_dismissed())
		leave(NEVER);
	if (!registry_is_leader() && must_abandon_shares(now))
		begin_stopping(now);
	if (stopping || !registry_is_leader())
		return database_check_at;
	return Min(database_check_at, take_turns(now));
}

static void
finish_stopping(void)
{
	run_round();

	Instant needed_at = round_next_work_at();

	leave(Min(place_in_line, Max(Min(come_back_at, needed_at), clock_now())));
}

static void
wind_down(Instant now, Instant wake_at)
{
	if (registry_is_leader())
		(void) pool_tend(false);

	/* Followers that have been told to stop finish by themselves; a restart waits for them. */
	bool drained = pool_size() == 0 && delivery_in_flight() <= jobs_waiting() &&
				   (stop_deadline != NEVER || registry_followers_have_halted());

	if (drained || now >= stop_deadline)
		finish_stopping();
	if (stop_deadline == NEVER && now >= restart_given_up_at)
	{
		stopping = false;
		next_restart_at = now + RESTART_RETRY;
		registry_halt_followers(0);
		return;
	}
	loop_wait(Min(wake_at, stop_deadline == NEVER ? restart_given_up_at : stop_deadline));
}

static void
take_one_turn(void)
{
	Instant now = clock_now();
	Instant wake_at = look_for_reasons_to_stop(now);

	if (stopping)
	{
		wind_down(now, wake_at);
		return;
	}

	if (round_wanted_at() <= now)
		run_round();

	Instant fence_at = fence_poll();
	Instant halt = registry_is_leader() ? 0 : registry_followers().halt;
	bool may_work = round_allows_sending() && !stopping && !halt;
	Instant send_at = may_work ? send_ready() : NEVER;
	Instant role_at = round_end_turn(may_work && !making_way);
	Instant round_at = stopping || is_dismissed() ? now : round_wanted_at();

	if (halt && delivery_in_flight() == 0)
		registry_note_halted(halt);
	loop_wait(Min(Min(Min(wake_at, fence_at), Min(send_at, round_at)), role_at));
}

/* A follower can be up before its leader has said so, and would then think itself one too many. */
static void
await_place_among_followers(void)
{
	while (!followers_include(registry_followers(), registry_own_number()))
	{
		if (ShutdownRequestPending)
			leave(NEVER);
		clock_sleep_until(NEVER);
	}
}

PGDLLEXPORT void saga_outbox_dispatcher_main(Datum database);

void
saga_outbox_dispatcher_main(Datum database)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, on_terminate);
	BackgroundWorkerUnblockSignals();

	thread_prepare();
	registry_attach();
	if (!registry_claim_database(DatumGetObjectId(database), workers_own_identity()))
		proc_exit(0);

	/* Registered first, so it runs last: no successor starts until our transaction has ended. */
	on_shmem_exit(release, 0);
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	await_place_among_followers();
	environment_override_settings();
	network_start();
	pgstat_report_appname(registry_is_leader()
							  ? "saga_outbox dispatcher"
							  : psprintf("saga_outbox dispatcher %d", registry_own_number() + 1));

	MemoryContext turn = AllocSetContextCreate(TopMemoryContext, "turn", ALLOCSET_DEFAULT_SIZES);

	come_back_at = NEVER;
	started_at = clock_now();
	crowding_check_at = started_at + IDLE_BEFORE_LEAVING;
	for (;;)
	{
		MemoryContextSwitchTo(turn);
		CHECK_FOR_INTERRUPTS();
		environment_reload_configuration();
		take_one_turn();
		MemoryContextReset(turn);
	}
}
