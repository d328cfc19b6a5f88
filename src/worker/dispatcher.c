/*
 * A dispatcher has one loop: run a round if one is wanted, hand ready messages to the drivers,
 * wait.  It runs no user code and waits for no socket, no standby and no session's lock.  On any
 * error it exits, and its successor goes on from the saved progress.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "delivery/delivery.h"
#include "delivery/send.h"
#include "drivers/network.h"
#include "log/fence.h"
#include "shared/jobs.h"
#include "shared/registry.h"
#include "shared/workers.h"
#include "util/event_loop.h"
#include "util/thread.h"
#include "worker/environment.h"
#include "worker/role.h"
#include "worker/stopping.h"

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
run_round(void)
{
	switch (round_run(stopping_has_begun()))
	{
		case ROUND_DONE:
			break;
		case ROUND_RESTART:
			stopping_seek_restart(clock_now());
			break;
		case ROUND_ABANDON:
			stopping_exit(clock_now());
			break;
		case ROUND_NO_EXTENSION:
			stopping_exit(NEVER);
			break;
	}
}

static void
wind_down(const Role *role, Instant now, Instant wake_at)
{
	bool drained =
		(!role->wind_down || role->wind_down()) && delivery_in_flight() <= jobs_waiting();
	bool is_late = now >= stopping_deadline();

	if (drained || (is_late && stopping_state() == STOP_DRAINING))
	{
		run_round();
		stopping_finish(round_next_work_at());
	}
	else if (is_late)
		stopping_give_up_restart(now);
	else
		loop_wait(Min(wake_at, stopping_deadline()));
}

static void
take_one_turn(const Role *role)
{
	Instant now = clock_now();
	Instant review_at = stopping_review(now);
	Instant slot_at = role->review_slot(now);

	if (stopping_has_begun())
	{
		wind_down(role, now, review_at);
		return;
	}

	if (round_wanted_at() <= now)
		run_round();

	Instant fence_at = fence_poll();
	bool halted = role->is_halted && role->is_halted();
	bool may_work = round_allows_sending() && !stopping_has_begun() && !halted;
	Instant send_at = may_work ? send_ready() : NEVER;
	Instant role_at = round_end_turn(may_work && stopping_state() == STOP_RUNNING);
	Instant round_at = stopping_has_begun() ? now : round_wanted_at();

	loop_wait(Min(Min(Min(review_at, slot_at), Min(fence_at, send_at)), Min(round_at, role_at)));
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
	on_shmem_exit(stopping_release, 0);
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);

	const Role *role = registry_is_leader() ? &leader_role : &follower_role;
	MemoryContext turn = AllocSetContextCreate(TopMemoryContext, "turn", ALLOCSET_DEFAULT_SIZES);

	role->start();
	environment_override_settings();
	network_start();
	round_start(role);
	for (;;)
	{
		MemoryContextSwitchTo(turn);
		CHECK_FOR_INTERRUPTS();
		environment_reload_configuration();
		take_one_turn(role);
		MemoryContextReset(turn);
	}
}
