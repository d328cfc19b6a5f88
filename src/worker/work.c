#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "utils/snapmgr.h"

#include "shared/seats.h"
#include "util/catalog.h"
#include "worker/work.h"

static MemoryContext outside;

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
		seat_leave();
		proc_exit(0);
	}
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
work_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(outside);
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
