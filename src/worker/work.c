#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"

#include "shared/executor_slots.h"
#include "storage/catalog.h"
#include "util/fault.h"
#include "worker/work.h"

#define FLUSH_INTERVAL MILLISECONDS(10)

static MemoryContext outside;
static Instant flush_at = NEVER;
Instant work_careful_until;

void
work_begin(WorkKind kind)
{
	static Oid extension;

	outside = CurrentMemoryContext;
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	if (kind == WORK_BOOKKEEPING)
		XactIsoLevel = XACT_READ_COMMITTED;
	if (extension == InvalidOid)
		extension = get_extension_oid("saga_outbox", true);
	if (extension == InvalidOid || !catalog_lock_extension(extension))
	{
		executor_slot_leave();
		proc_exit(0);
	}
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
work_report(const char *activity)
{
	pgstat_report_activity(STATE_RUNNING, activity);
}

void
work_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	FAULT_POINT("work_committed");
	MemoryContextSwitchTo(outside);
	if (flush_at == NEVER)
		flush_at = clock_now() + (clock_now() < work_careful_until ? 0 : FLUSH_INTERVAL);
	work_flush_if_due();
}

Instant
work_flush_if_due(void)
{
	if (clock_now() >= flush_at)
	{
		XLogFlush(XactLastCommitEnd);
		pgstat_report_stat(false);
		flush_at = NEVER;
	}
	return flush_at;
}

ErrorData *
work_try(void (*function)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		function(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(caller);
	}
	PG_END_TRY();
	return error;
}
