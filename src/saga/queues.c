#include "postgres.h"

#include "access/itup.h"
#include "access/relscan.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "saga/queues.h"
#include "storage/catalog.h"

/* The steps' index is on (owner, definition, time), and the others are on (owner, time). */
static void
open_index(IndexReader *reader, QueueKind kind, Snapshot snapshot, ScanKey keys, int key_count)
{
	static const char *const names[] = {[QUEUE_MAIL] = "saga_mail_due",
										[QUEUE_TIMERS] = "saga_runs_due",
										[QUEUE_STEPS] = "saga_runs_steps"};

	Assert(kind != QUEUE_JOBS);
	index_reader_open(reader, kind == QUEUE_MAIL ? catalog()->saga_mail : catalog()->saga_runs,
					  names[kind], snapshot, key_count);

	/* A dead entry has no row to tell its time. */
	reader->scan->xs_want_itup = true;
	index_rescan(reader->scan, keys, key_count, NULL, 0);
}

/* NULL reads as 0, which is the id of the plans' queue. */
static Datum
indexed_value(const IndexReader *reader, AttrNumber column)
{
	bool null;
	Datum value = index_getattr(reader->scan->xs_itup, column, reader->scan->xs_itupdesc, &null);

	return null ? 0 : value;
}

static AttrNumber
time_column(QueueKind kind)
{
	return kind == QUEUE_STEPS ? 3 : 2;
}

void
queue_open(QueueReader *reader, Look *look)
{
	WorkQueue queue = look->queue;
	AttrNumber time = time_column(queue.kind);
	ScanKeyData keys[4] = {key_equal(1, F_OIDEQ, ObjectIdGetDatum(queue.role))};

	if (queue.kind == QUEUE_STEPS && queue.id == 0)
		ScanKeyEntryInitialize(&keys[1], SK_ISNULL | SK_SEARCHNULL, 2, InvalidStrategy, InvalidOid,
							   InvalidOid, InvalidOid, 0);
	else if (queue.kind == QUEUE_STEPS)
		keys[1] = key_equal(2, F_INT4EQ, Int32GetDatum(queue.id));
	ScanKeyInit(&keys[time - 1], time, BTGreaterEqualStrategyNumber, F_TIMESTAMPTZ_GE,
				TimestampTzGetDatum(look->range.first));
	ScanKeyInit(&keys[time], time, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(look->range.last));
	reader->look = look;
	reader->budget = ENTRIES_PER_LOOK;
	InitDirtySnapshot(reader->snapshot);
	open_index(&reader->index, queue.kind, &reader->snapshot, keys, time + 1);
}

static bool
next_index_entry(QueueReader *reader)
{
	bool found = index_getnext_tid(reader->index.scan, ForwardScanDirection) != NULL;

	reader->look->next = found ? DatumGetTimestampTz(indexed_value(
									 &reader->index, time_column(reader->look->queue.kind)))
							   : NEVER;
	return found;
}

/* A transaction that is changing a saga announces it anew.  One that is deleting mail does not. */
static bool
is_uncommitted(const QueueReader *reader)
{
	return TransactionIdIsValid(reader->snapshot.xmin) ||
		   (TransactionIdIsValid(reader->snapshot.xmax) && reader->look->queue.kind != QUEUE_MAIL);
}

/* False at the end of the range or of the budget.  A look always gets past its first time. */
bool
queue_next(QueueReader *reader)
{
	Look *look = reader->look;

	while (next_index_entry(reader) && (reader->budget-- > 0 || look->next == look->range.first))
	{
		bool null;

		if (!index_fetch_heap(reader->index.scan, reader->index.row))
			continue;

		/* The row's later versions, which such a snapshot can also show, are of no interest. */
		reader->index.scan->xs_heap_continue = false;
		reader->time = look->next;
		if (is_uncommitted(reader))
		{
			time_ranges_add(&look->uncommitted, (TimeRange){reader->time, reader->time});
			continue;
		}

		/* Both tables have the saga's id first. */
		reader->saga = *DatumGetUUIDP(slot_getattr(reader->index.row, 1, &null));
		return true;
	}
	return false;
}

bool
queue_entry_is_due(const QueueReader *reader)
{
	return reader->look->queue.kind == QUEUE_MAIL || reader->time <= GetCurrentTimestamp();
}

void
queue_pass_over(QueueReader *reader)
{
	time_ranges_add(&reader->look->locked, (TimeRange){reader->time, reader->time});
}

/* This ends the look, which thereby learns whether the queue has more. */
void
queue_claim(QueueReader *reader)
{
	reader->look->claimed = reader->time;
	(void) next_index_entry(reader);
}

void
queue_close(QueueReader *reader)
{
	index_reader_close(&reader->index);
}

static bool
find_first(WorkQueue *queue, ScanKey keys, int key_count)
{
	IndexReader reader;

	open_index(&reader, queue->kind, SnapshotAny, keys, key_count);

	bool found = index_getnext_tid(reader.scan, ForwardScanDirection) != NULL;

	if (found)
	{
		queue->role = DatumGetObjectId(indexed_value(&reader, 1));
		queue->id = queue->kind == QUEUE_STEPS ? DatumGetInt32(indexed_value(&reader, 2)) : 0;
	}
	index_reader_close(&reader);
	return found;
}

bool
queue_find_next(WorkQueue *queue)
{
	for (; queue->kind != QUEUE_JOBS; *queue = (WorkQueue){.kind = queue->kind + 1})
	{
		ScanKeyData same_role[2] = {key_equal(1, F_OIDEQ, ObjectIdGetDatum(queue->role))};
		ScanKeyData next_role;

		ScanKeyInit(&same_role[1], 2, BTGreaterStrategyNumber, F_INT4GT, Int32GetDatum(queue->id));
		ScanKeyInit(&next_role, 1, BTGreaterStrategyNumber, F_OIDGT, ObjectIdGetDatum(queue->role));
		if (queue->kind == QUEUE_STEPS && OidIsValid(queue->role) &&
			find_first(queue, same_role, lengthof(same_role)))
			return true;
		if (find_first(queue, &next_role, 1))
			return true;
	}
	return false;
}

PG_FUNCTION_INFO_V1(saga_outbox_saga_queues);
Datum
saga_outbox_saga_queues(PG_FUNCTION_ARGS)
{
	static const char *const kinds[] = {
		[QUEUE_MAIL] = "mail", [QUEUE_TIMERS] = "timers", [QUEUE_STEPS] = "steps"};
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (WorkQueue queue = {0}; queue_find_next(&queue);)
	{
		Datum values[] = {CStringGetTextDatum(kinds[queue.kind]), ObjectIdGetDatum(queue.role),
						  Int32GetDatum(queue.id)};
		bool nulls[] = {false, false, queue.id == 0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}
