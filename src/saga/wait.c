/* saga_wait() */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "log/fence.h"
#include "saga/run.h"
#include "shared/session.h"
#include "util/arguments.h"
#include "util/duration.h"

/* In microseconds.  Each pause is a fifth longer, so the answer is late by at most that share. */
#define FIRST_PAUSE 50
#define LONGEST_PAUSE 20000

/* Executors commit asynchronously, so a final state is shown only once a crash cannot undo it. */
static bool
is_final(const Run *run)
{
	TransactionId writer = HeapTupleHeaderGetXmin(run->stored->t_data);
	SagaState state = run->progression.state;

	if (saga_has_ended(state) || saga_needs_person(state))
		return TransactionIdIsCurrentTransactionId(writer) || fence_commit_is_safe(writer);
	if (TransactionIdIsCurrentTransactionId(writer))
		session_refuse_wait("saga_wait");
	session_check_may_wait("saga_wait");
	return false;
}

PG_FUNCTION_INFO_V1(saga_outbox_saga_wait);
Datum
saga_outbox_saga_wait(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 0, "id");
	require_argument(fcinfo, 1, "timeout");

	Duration timeout = duration_from_interval(PG_GETARG_INTERVAL_P(1));
	Instant deadline = clock_now() + timeout;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext look = AllocSetContextCreate(caller, "look", ALLOCSET_DEFAULT_SIZES);

	if (timeout < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("timeout cannot be negative"));
	if (run_is_in_function(PG_GETARG_UUID_P(0)))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("a step cannot wait for its own saga"),
				errdetail("The saga goes on only when the step's function has returned."));
	for (long pause = FIRST_PAUSE;; pause = Min(pause * 6 / 5, LONGEST_PAUSE))
	{
		MemoryContextSwitchTo(look);

		Run *run = run_find_latest(PG_GETARG_UUID_P(0));

		MemoryContextSwitchTo(caller);
		if (!run)
			return run_forgotten_state(PG_GETARG_UUID_P(0));
		if (is_final(run))
			PG_RETURN_TEXT_P(cstring_to_text(saga_state_names[run->progression.state]));
		if (clock_now() >= deadline)
		{
			/* A final state that a standby still lacks is not given out. */
			SagaState state = run->progression.state;

			if (state > SAGA_COMPENSATING)
				state = state == SAGA_COMPENSATED || state == SAGA_COMPENSATION_FAILED
							? SAGA_COMPENSATING
							: SAGA_RUNNING;
			PG_RETURN_TEXT_P(cstring_to_text(saga_state_names[state]));
		}
		MemoryContextReset(look);
		pg_usleep(pause);
		CHECK_FOR_INTERRUPTS();
	}
}
