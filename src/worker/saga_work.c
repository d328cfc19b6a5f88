/*
 * Each attempt has a transaction of its own, so a SQL step, its log entry and the messages that it
 * enqueues commit together.  If it fails, the failure is recorded in the next transaction, while a
 * session-level lock keeps other executors away.
 *
 * A queue is read from where the last read ended, since all before that is dead index entries.
 * Whoever adds something earlier says so, and the executor's loop has it all read now and then.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "saga/damage.h"
#include "saga/perform.h"
#include "saga/queues.h"
#include "shared/black_box.h"
#include "util/catalog.h"
#include "util/fault.h"
#include "util/ids.h"
#include "worker/read_only.h"
#include "worker/saga_work.h"
#include "worker/work.h"

#define MAIL_PER_TRANSACTION 32

/* Its holder reads it between steps; this is for mail that comes just as the holder lets go. */
#define LOCKED_MAIL_RETRY MILLISECONDS(10)

typedef struct QueueCursor
{
	TimestampTz from;
	TimestampTz due_at;
} QueueCursor;

typedef struct MailBatch
{
	Oid role;
	bool go_on; /* with whatever the mail makes possible, short of running user code */
	pg_uuid_t saga;
	bool reading; /* that saga's mail */
} MailBatch;

typedef struct Visit
{
	pg_uuid_t saga;
	bool performing;
	Command command;
	AttemptId attempt;
	bool more;
	ErrorData *error; /* of the attempt */
} Visit;

static QueueCursor cursors[QUEUE_COUNT];

void
saga_work_note(WorkQueue queue, TimestampTz since)
{
	cursors[queue].from = Min(cursors[queue].from, since);
	cursors[queue].due_at = Min(cursors[queue].due_at, since);
}

TimestampTz
saga_work_next_at(void)
{
	return Min(cursors[QUEUE_SAGAS].due_at, cursors[QUEUE_MAIL].due_at);
}

/* The dispatcher would dismiss us too, but a saga must not get in before it does. */
static void
leave_if_held(void)
{
	Datum unused;

	if (table_first_value(catalog()->holds, SnapshotSelf, &unused) || read_only_is_on())
	{
		seat_leave();
		proc_exit(0);
	}
}

static void
save(Run *run)
{
	run_save(run, GetCurrentTimestamp());
	saga_work_note(QUEUE_SAGAS, run->wake_at);
}

/* False if there was none.  The run is NULL if the saga is gone. */
static bool
deliver_mail(const pg_uuid_t *saga, Run *run)
{
	List *mail = mail_take(saga);
	ListCell *cell;

	foreach(cell, run ? mail : NIL)
		coordinator_deliver(run, lfirst(cell));
	return mail != NIL;
}

static void
read_mail_of(const MailBatch *batch, const pg_uuid_t *saga)
{
	Run *run = run_find(saga, SnapshotSelf);

	if (!deliver_mail(saga, run) || !run)
		return;
	while (batch->go_on)
	{
		TimestampTz now = GetCurrentTimestamp();

		coordinator_tick(run, now);

		Command command = machine_next(run->definition, &run->progression, now);

		if (command.kind == COMMAND_NONE || command_runs_user_code(run, command))
			break;
		perform(run, command);
	}
	save(run);
	FAULT_POINT("mail_read");
}

/* No user code runs here, so many sagas can share the transaction. */
static void
read_mail(void *arg)
{
	MailBatch *batch = arg;
	TimestampTz passed_over = NEVER;
	TimestampTz sent_at;
	IndexReader reader;

	work_begin(WORK_BOOKKEEPING);
	work_report("taking answers and signals to sagas");
	leave_if_held();

	TimestampTz started = GetCurrentTimestamp();
	MemoryContext one_mail =
		AllocSetContextCreate(CurrentMemoryContext, "mail", ALLOCSET_DEFAULT_SIZES);

	queue_open(&reader, QUEUE_MAIL, batch->role, cursors[QUEUE_MAIL].from, NEVER);
	for (int count = 0; queue_next(&reader, &sent_at) && count < MAIL_PER_TRANSACTION;)
	{
		pg_uuid_t saga = queue_saga(&reader);

		if (!run_lock(&saga, false))
			passed_over = Min(passed_over, sent_at);
		else
		{
			MemoryContext caller = MemoryContextSwitchTo(one_mail);

			batch->saga = saga;
			batch->reading = true;
			read_mail_of(batch, &saga);
			batch->reading = false;
			MemoryContextSwitchTo(caller);
			MemoryContextReset(one_mail);
			count++;
		}
	}
	index_reader_close(&reader);
	work_commit();

	cursors[QUEUE_MAIL].from = Min(Min(sent_at, passed_over), started);
	cursors[QUEUE_MAIL].due_at = sent_at != NEVER       ? 0
								 : passed_over != NEVER ? started + LOCKED_MAIL_RETRY
														: NEVER;
}

/*
 * Those that are locked are their holders' business.  It has a transaction of its own, so that the
 * step's snapshot is newer than whatever the last holder committed.
 */
static bool
claim_due_saga(Oid role, pg_uuid_t *saga)
{
	QueueCursor *cursor = &cursors[QUEUE_SAGAS];
	TimestampTz now = GetCurrentTimestamp();
	bool claimed = false;
	IndexReader reader;

	work_begin(WORK_BOOKKEEPING);
	queue_open(&reader, QUEUE_SAGAS, role, cursor->from, now + FULL_READ_INTERVAL);
	while (!claimed && queue_next(&reader, &cursor->due_at) && cursor->due_at <= now)
	{
		*saga = queue_saga(&reader);

		LOCKTAG tag = run_lock_tag(saga);

		claimed = LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
		if (claimed && run_is_held(saga))
			claimed = !LockRelease(&tag, ExclusiveLock, true);
	}
	index_reader_close(&reader);
	work_commit();
	cursor->from = Min(cursor->due_at, now);
	return claimed;
}

/* The step's function could release the session's lock, but not the transaction's. */
static Run *
open_run(const Visit *visit)
{
	run_lock(&visit->saga, true);
	return run_find(&visit->saga, SnapshotSelf);
}

static void
set_running(Oid role, const AttemptId *attempt)
{
	seat_set_running(attempt);
	black_box_note(attempt ? &(Activity){role, *attempt} : NULL);
}

static void
report_step(const Run *run, Command command)
{
	work_report(psprintf("saga %s (%s): %s of step %s", uuid_text(&run->id), run->definition->name,
						 op_names[command.op], run->definition->steps[command.step].name));
}

static void
perform_next(Visit *visit, Run *run)
{
	TimestampTz now = GetCurrentTimestamp();

	coordinator_tick(run, now);
	visit->command = machine_next(run->definition, &run->progression, now);
	if (visit->command.kind == COMMAND_NONE)
		return;
	visit->attempt = command_attempt(run, visit->command);
	visit->performing = true;
	set_running(run->owner, visit->command.kind == COMMAND_START ? &visit->attempt : NULL);
	report_step(run, visit->command);
	perform(run, visit->command);
	FAULT_POINT("step_performed %s", op_names[visit->command.op]);
}

static void
make_one_move(void *arg)
{
	Visit *visit = arg;

	work_begin(WORK_USER_CODE);
	leave_if_held();

	Run *run = open_run(visit);

	visit->more = false;
	if (run)
	{
		/* Mail comes before time-outs and steps, and must not be lost with a step that fails. */
		if (!deliver_mail(&visit->saga, run))
			perform_next(visit, run);
		run_save(run, GetCurrentTimestamp());
		visit->more = run->wake_at <= GetCurrentTimestamp();
		if (!visit->more)
			saga_work_note(QUEUE_SAGAS, run->wake_at);
	}
	work_commit();
}

static void
record_failure(void *arg)
{
	const Visit *visit = arg;

	work_begin(WORK_BOOKKEEPING);

	Run *run = open_run(visit);
	Mail mail = {visit->attempt, ending_from_error(visit->error),
				 visit->command.kind == COMMAND_START};

	/* It had begun in an earlier transaction. */
	if (!mail.unrecorded)
		mail.ending = (Ending){EVENT_UNKNOWN, .detail = mail.ending.detail,
							   .error_kind = mail.ending.error_kind};
	if (run)
	{
		coordinator_tick(run, GetCurrentTimestamp());
		coordinator_deliver(run, &mail);
		FAULT_POINT("failure_recorded");
		run_save(run, GetCurrentTimestamp());
	}
	work_commit();
}

/* For an error that is not an attempt's. */
static void
set_aside_or_raise(const pg_uuid_t *saga, ErrorData *error)
{
	if (!damage_explains(error))
		ReThrowError(error);
	work_begin(WORK_BOOKKEEPING);
	if (run_lock(saga, false))
		damage_set_aside(saga, error->message);
	work_commit();
}

static void
visit_due_saga(Oid role)
{
	Visit visit = {0};

	if (!claim_due_saga(role, &visit.saga))
		return;
	do
	{
		visit.performing = false;

		ErrorData *error = work_try(make_one_move, &visit);

		set_running(role, NULL);
		visit.error = error;
		if (error && visit.performing)
			error = work_try(record_failure, &visit);
		if (error)
			set_aside_or_raise(&visit.saga, error);
		visit.more = !error && (visit.more || visit.error);
	} while (visit.more && !seat_is_dismissed());

	LOCKTAG tag = run_lock_tag(&visit.saga);

	LockRelease(&tag, ExclusiveLock, true);
}

bool
saga_work_do_some(Oid role)
{
	TimestampTz now = GetCurrentTimestamp();
	bool worked = saga_work_next_at() <= now;

	/* An error that belongs to one saga will come again when that one is visited alone. */
	if (cursors[QUEUE_MAIL].due_at <= now && work_try(read_mail, &(MailBatch){role, true}))
	{
		MailBatch batch = {role, false};
		ErrorData *error = work_try(read_mail, &batch);

		if (error && !batch.reading)
			ReThrowError(error);
		if (error)
			set_aside_or_raise(&batch.saga, error);
	}
	if (cursors[QUEUE_SAGAS].due_at <= now)
		visit_due_saga(role);
	return worked;
}
