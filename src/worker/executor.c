/*
 * Runs the SQL sinks and sagas of one role, connected as that role, with its settings.  The
 * bookkeeping goes to the tables directly, so it needs no privileges and user code can gain none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "worker/crash_marker.h"
#include "shared/jobs.h"
#include "shared/registry.h"
#include "shared/executor_slots.h"
#include "worker/environment.h"
#include "worker/read_only.h"
#include "worker/saga_work.h"
#include "worker/sink_work.h"
#include "worker/work.h"

/* The coordinator's own work and users' functions alternate, so that neither can starve. */
static bool
take_one_turn(ExecutorSlotRef slot, Oid role, Instant *worked_at)
{
	bool looked = false;

	for (int functions = 0; functions <= 1; functions++)
	{
		Look look;

		if (!scheduler_pick(role, functions, &look))
			continue;
		looked = true;
		if (look.queue.kind == QUEUE_JOBS ? sink_work_do_one(&look, slot.index)
										  : saga_work_do_some(&look))
			*worked_at = clock_now();
	}
	return looked;
}

static void
serve(ExecutorSlotRef slot, Oid role)
{
	MemoryContext turn = AllocSetContextCreate(TopMemoryContext, "turn", ALLOCSET_DEFAULT_SIZES);
	Instant worked_at = clock_now();

	executor_slot_set_busy();

	while (!executor_slot_is_dismissed() && !read_only_is_on())
	{
		MemoryContextReset(turn);
		MemoryContextSwitchTo(turn);
		CHECK_FOR_INTERRUPTS();
		environment_reload_configuration();
		if (take_one_turn(slot, role, &worked_at))
			continue;

		Instant flush_at = work_flush_if_due();

		/* Work that came while we seemed busy woke nobody, so look once more before sleeping. */
		executor_slot_set_idle(worked_at);

		Instant due_at = scheduler_next_at(role);

		pgstat_report_activity(STATE_IDLE, "waiting for work");
		if (!executor_slot_is_dismissed())
			clock_sleep_until(Min(flush_at, due_at));
		executor_slot_set_busy();
	}
}

PGDLLEXPORT void saga_outbox_executor_main(Datum arg);

void
saga_outbox_executor_main(Datum arg)
{
	ExecutorSlotRef slot;

	memcpy(&slot, MyBgworkerEntry->bgw_extra, sizeof(slot));
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	registry_attach();

	ExecutorStatus status = executor_slot_status(slot);

	if (!OidIsValid(status.database) || !jobs_attach(status.jobs) ||
		!scheduler_attach(status.scheduler, slot.index))
		proc_exit(0);
	BackgroundWorkerInitializeConnectionByOid(status.database, status.role, 0);
	environment_override_executor_settings();
	pgstat_report_appname("saga_outbox executor");
	work_careful_until = status.careful_until;
	crash_marker_open(slot.index);
	executor_slot_take(slot);
	serve(slot, status.role);
	executor_slot_leave();
	proc_exit(0);
}
