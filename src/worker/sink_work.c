/*
 * The dispatcher delivers at least once.  A receipt that commits with the function's work turns
 * that into exactly once, and is removed when the sink's progress has passed the message.
 *
 * With a batch_size, jobs that are waiting join the transaction one by one.  If it fails, none is
 * charged an attempt, and each runs again alone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/envelope.h"
#include "log/fetch.h"
#include "worker/crash_marker.h"
#include "shared/jobs.h"
#include "shared/executor_slots.h"
#include "storage/catalog.h"
#include "storage/table.h"
#include "util/fault.h"
#include "util/ids.h"
#include "worker/lock_wait.h"
#include "worker/sink_work.h"
#include "worker/work.h"

/* No job joins a batch that is older, so that its locks and its executor are soon free. */
#define BATCH_TIME MILLISECONDS(10)

typedef struct Task
{
	Job **jobs;
	int count;
	int slot;
	Instant began_at;
	bool claiming;
} Task;

/*
 * A parked message's segment can be truncated at any moment.  So its job has no address, and its
 * own copy comes first.
 */
static Jsonb *
make_envelope(const Job *job)
{
	Row row;

	if (!fetch_at(job->address, &job->log_id, &row) &&
		!fetch_parked(&job->id, job->sink_id, &row) && !fetch_one_logged(&job->log_id, &row))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the message is gone"));
	if (row_is_erased(&row))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("the message has been erased"));

	Document envelope = envelope_of_row(&row);

	return document_whole(&envelope);
}

static void
deliver(Task *task, const Job *job)
{
	NullableDatum receipt[] = {
		argument(UUIDPGetDatum(&job->id)), argument(Int32GetDatum(job->sink_id)), {.isnull = true}};

	crash_marker_note(&(Activity){job->role, .sink_id = job->sink_id, job->id});
	work_report(psprintf("message %s: %s", uuid_text(&job->id), job->function));
	task->claiming = true;
	table_write_row(catalog()->receipts, NULL, receipt, lengthof(receipt));
	task->claiming = false;
	FAULT_POINT("receipt_written");

	/* A later dispatcher may have had it delivered, and removed that receipt. */
	if (!executor_slot_is_ours())
		proc_exit(0);

	Jsonb *envelope = make_envelope(job);

	lock_wait_watch(job->first_called_at ? task->began_at - job->first_called_at : 0, job->timeout);
	(void) user_function_call(job->function, envelope, job->timeout);
	lock_wait_stop();
	FAULT_POINT("sink_function_ran");
}

static bool
extend_batch(Task *task)
{
	const Job *first = task->jobs[0];

	if (task->count == first->batch_size || clock_now() - task->began_at > BATCH_TIME ||
		!(task->jobs[task->count] = jobs_claim_beside(first, task->slot)))
		return false;
	task->count++;

	/* Its message may have committed since the last snapshot. */
	PopActiveSnapshot();
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	return true;
}

static void
deliver_batch(void *arg)
{
	Task *task = arg;

	work_begin(WORK_USER_CODE);

	MemoryContext message_context =
		AllocSetContextCreate(CurrentMemoryContext, "message", ALLOCSET_DEFAULT_SIZES);

	do
	{
		MemoryContextReset(message_context);

		MemoryContext transaction = MemoryContextSwitchTo(message_context);

		deliver(task, task->jobs[task->count - 1]);
		MemoryContextSwitchTo(transaction);
	} while (extend_batch(task));
	work_commit();
}

static void
report_error(const Task *task, Job *job, const ErrorData *error)
{
	if (task->claiming && error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION)
	{
		jobs_finish(&job, 1, JOB_DONE, "");
		return;
	}
	job->sqlstate = error->sqlerrcode;
	jobs_finish(
		&job, 1, user_function_refused(error->sqlerrcode) ? JOB_REFUSED : JOB_FAILED,
		psprintf("%.200s (SQLSTATE %s)", error->message, unpack_sql_state(error->sqlerrcode)));
}

static void
break_up_batch(const Task *task)
{
	for (int i = 0; i < task->count; i++)
	{
		task->jobs[i]->batch_size = 1;
		jobs_put_back(task->jobs[i], 0);
	}
}

static void
give_way(const Task *task, Job *job, Instant now)
{
	if (job->first_called_at == 0)
		job->first_called_at = task->began_at;
	job->batch_size = 1;
	jobs_put_back(job, now + lock_wait_pause(now - job->first_called_at));
}

bool
sink_work_do_one(Look *look, int slot)
{
	Job *job = jobs_claim(look, slot);

	scheduler_advance(look);
	if (!job)
	{
		scheduler_release(PACE_UNKNOWN, false);
		return false;
	}

	Task task = {palloc(job->batch_size * sizeof(Job *)), 1, slot, clock_now()};

	task.jobs[0] = job;

	ErrorData *error = work_try(deliver_batch, &task);
	bool gave_way = error && lock_wait_gave_way(error);
	Instant now = clock_now();

	crash_marker_note(NULL);
	if (!error)
		jobs_finish(task.jobs, task.count, JOB_DONE, "");
	else if (task.count > 1)
		break_up_batch(&task);
	else if (gave_way)
		give_way(&task, job, now);
	else
		report_error(&task, job, error);
	scheduler_release(gave_way ? PACE_UNKNOWN : pace_of(now - task.began_at), false);
	return true;
}
