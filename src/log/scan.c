/*
 * Segments' position ranges overlap, so a scan merges their indexes.  Each segment remembers its
 * next entry, and so those with nothing in the wanted range are searched only once.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/itup.h"
#include "access/relscan.h"
#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "log/scan.h"
#include "storage/catalog.h"
#include "storage/table.h"

/* Up to this far, stepping through entries beats another descent of the tree. */
#define STEP_DISTANCE 64

typedef struct SegmentScan
{
	IndexReader reader;
	int16 segment;
	int64 from; /* "next" is the segment's first entry at or after this */
	int64 next;
	pg_uuid_t floor; /* the scan key points here */
} SegmentScan;

struct LogScan
{
	ScanKeyData key;
	SegmentScan *current;
	int count;
	SegmentScan segments[SEGMENT_COUNT];
};

const char *
log_segment_index(int segment)
{
	static const char *const names[SEGMENT_COUNT] = {"log_0_slot", "log_1_slot", "log_2_slot",
													 "log_3_slot", "log_4_slot", "log_5_slot",
													 "log_6_slot", "log_7_slot"};

	return names[segment];
}

static void
open_segment(IndexReader *reader, int segment, Snapshot snapshot, int key_count)
{
	index_reader_open(reader, catalog()->segments[segment], log_segment_index(segment), snapshot,
					  key_count);
	table_check_width(reader->table, ROW_COLUMNS);
	reader->scan->xs_want_itup = true;
}

/* Reads the index alone, which also shows rows that are not committed yet. */
static const pg_uuid_t *
next_log_id(IndexReader *reader, ScanDirection direction)
{
	bool null;

	if (!index_getnext_tid(reader->scan, direction))
		return NULL;
	return DatumGetUUIDP(index_getattr(reader->scan->xs_itup, 1, reader->scan->xs_itupdesc, &null));
}

LogScan *
log_scan_begin(Snapshot snapshot, int segment)
{
	LogScan *scan = palloc0(sizeof(LogScan));

	Assert(IsMVCCSnapshot(snapshot) || snapshot == SnapshotSelf);
	for (int i = 0; i < SEGMENT_COUNT; i++)
	{
		if (segment != ALL_SEGMENTS && segment != i)
			continue;

		SegmentScan *part = &scan->segments[scan->count++];

		open_segment(&part->reader, i, snapshot, 1);
		part->segment = (int16) i;
		part->from = POSITION_END + 1;
	}

	Oid family = scan->segments[0].reader.index->rd_opfamily[0];
	Oid at_least = get_opfamily_member(family, UUIDOID, UUIDOID, BTGreaterEqualStrategyNumber);

	ScanKeyInit(&scan->key, 1, BTGreaterEqualStrategyNumber, get_opcode(at_least), 0);
	return scan;
}

void
log_scan_end(LogScan *scan)
{
	for (int i = 0; i < scan->count; i++)
		index_reader_close(&scan->segments[i].reader);
	pfree(scan);
}

static void
step(SegmentScan *part)
{
	const pg_uuid_t *log_id = next_log_id(&part->reader, ForwardScanDirection);

	part->next = log_id ? log_id_position(log_id) : POSITION_END;
}

static void
seek_segment(LogScan *scan, SegmentScan *part, int64 position)
{
	if (position < part->from || position - part->next > STEP_DISTANCE)
	{
		part->floor = log_id_floor(position);
		scan->key.sk_argument = UUIDPGetDatum(&part->floor);
		index_rescan(part->reader.scan, &scan->key, 1, NULL, 0);
		part->next = -1;
		part->from = position;
	}
	while (part->next < position)
	{
		step(part);
		part->from = position;
	}
}

int64
log_scan_seek(LogScan *scan, int64 position)
{
	CHECK_FOR_INTERRUPTS();
	scan->current = &scan->segments[0];
	for (int i = 0; i < scan->count; i++)
	{
		SegmentScan *part = &scan->segments[i];

		if (position < part->from || position > part->next)
			seek_segment(scan, part, position);
		if (part->next < scan->current->next)
			scan->current = part;
	}
	return scan->current->next;
}

/* A row that has been erased has a second version, and so perhaps a second index entry. */
HeapTuple
log_scan_fetch(LogScan *scan)
{
	SegmentScan *part = scan->current;
	int64 position = part->next;

	while (part->next == position)
	{
		if (index_fetch_heap(part->reader.scan, part->reader.row))
			return ExecFetchSlotHeapTuple(part->reader.row, false, NULL);
		step(part);
	}
	part->from = position + 1;
	return NULL;
}

void
log_scan_deform(LogScan *scan, HeapTuple tuple, Row *row)
{
	heap_deform_tuple(tuple, RelationGetDescr(scan->current->reader.table), row->values,
					  row->nulls);
	row->address = (LogAddress){scan->current->segment, tuple->t_self};
}

bool
log_scan_read(LogScan *scan, int64 position, Row *row)
{
	HeapTuple tuple = log_scan_seek(scan, position) == position ? log_scan_fetch(scan) : NULL;

	if (tuple)
		log_scan_deform(scan, tuple, row);
	return tuple != NULL;
}

void
log_visit(Snapshot snapshot, int segment, const Spans *positions, RowVisitor visit, void *arg)
{
	LogScan *scan = log_scan_begin(snapshot, segment);
	bool more = true;

	for (int i = 0; more && i < positions->count; i++)
	{
		Span span = positions->items[i];

		for (int64 at = span.lo; more && (at = log_scan_seek(scan, at)) < span.hi; at++)
		{
			HeapTuple tuple = log_scan_fetch(scan);

			more = !tuple || visit(scan, at, tuple, arg);
		}
	}
	log_scan_end(scan);
}

static bool
note_position(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	spans_add(arg, position, position + 1);
	return true;
}

Spans
log_occupied(Snapshot snapshot, const Spans *positions)
{
	Spans occupied;

	spans_init(&occupied);
	log_visit(snapshot, ALL_SEGMENTS, positions, note_position, &occupied);
	return occupied;
}

bool
log_segment_edge(int segment, bool highest, pg_uuid_t *log_id)
{
	IndexReader reader;

	open_segment(&reader, segment, GetActiveSnapshot(), 0);
	index_rescan(reader.scan, NULL, 0, NULL, 0);

	const pg_uuid_t *edge =
		next_log_id(&reader, highest ? BackwardScanDirection : ForwardScanDirection);

	if (edge)
		*log_id = *edge;
	index_reader_close(&reader);
	return edge != NULL;
}
