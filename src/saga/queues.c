#include "postgres.h"

#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "saga/queues.h"
#include "util/catalog.h"

/* Both indexes are on (owner, time). */
static void
open_index(IndexReader *reader, WorkQueue queue, int key_count)
{
	if (queue == QUEUE_SAGAS)
		index_reader_open(reader, catalog()->saga_runs, "saga_runs_due", SnapshotSelf, key_count);
	else
		index_reader_open(reader, catalog()->saga_mail, "saga_mail_due", SnapshotSelf, key_count);
}

static Datum
indexed_value(IndexReader *reader, int index_column)
{
	bool null;

	return slot_getattr(reader->row, reader->index->rd_index->indkey.values[index_column], &null);
}

void
queue_open(IndexReader *reader, WorkQueue queue, Oid owner, TimestampTz from, TimestampTz until)
{
	ScanKeyData keys[3] = {key_equal(1, F_OIDEQ, ObjectIdGetDatum(owner))};

	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_TIMESTAMPTZ_GE,
				TimestampTzGetDatum(from));
	ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(until));
	open_index(reader, queue, lengthof(keys));
	index_rescan(reader->scan, keys, lengthof(keys), NULL, 0);
}

bool
queue_next(IndexReader *reader, TimestampTz *due_at)
{
	bool found = index_reader_next(reader, ForwardScanDirection);

	*due_at = found ? DatumGetTimestampTz(indexed_value(reader, 1)) : NEVER;
	return found;
}

/* Both tables have the saga's id first. */
pg_uuid_t
queue_saga(IndexReader *reader)
{
	bool null;

	return *DatumGetUUIDP(slot_getattr(reader->row, 1, &null));
}

void
queues_survey(void (*found)(Oid owner, TimestampTz due_at))
{
	for (WorkQueue queue = 0; queue < QUEUE_COUNT; queue++)
	{
		IndexReader reader;
		Oid owner = InvalidOid;
		TimestampTz due_at;

		open_index(&reader, queue, 1);
		for (;;)
		{
			ScanKeyData key;

			ScanKeyInit(&key, 1, BTGreaterStrategyNumber, F_OIDGT, ObjectIdGetDatum(owner));
			index_rescan(reader.scan, &key, 1, NULL, 0);
			if (!queue_next(&reader, &due_at))
				break;
			owner = DatumGetObjectId(indexed_value(&reader, 0));
			found(owner, due_at);
		}
		index_reader_close(&reader);
	}
}
