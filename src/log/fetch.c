#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "log/fetch.h"
#include "storage/catalog.h"
#include "storage/table.h"
#include "util/ids.h"

bool
fetch_parked(const pg_uuid_t *id, int32 sink_id, Row *row)
{
	ScanKeyData keys[] = {key_equal(1, F_UUID_EQ, UUIDPGetDatum(id)),
						  key_equal(2, F_INT4EQ, Int32GetDatum(sink_id))};

	return table_find_row(catalog()->parked, "parked_pkey", GetActiveSnapshot(), keys,
						  lengthof(keys), row->values, row->nulls, ROW_COLUMNS) != NULL;
}

/* Needs no index.  False if the row is no longer there, as after an erasure or VACUUM FULL. */
bool
fetch_at(LogAddress address, const pg_uuid_t *log_id, Row *row)
{
	if (!ItemPointerIsValid(&address.tuple))
		return false;

	Relation table = table_open(catalog()->segments[address.segment], AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	bool found = RelationGetDescr(table)->natts == ROW_COLUMNS &&
				 ItemPointerGetBlockNumber(&address.tuple) < RelationGetNumberOfBlocks(table) &&
				 table_tuple_fetch_row_version(table, &address.tuple, GetActiveSnapshot(), slot);

	if (found)
		heap_deform_tuple(ExecCopySlotHeapTuple(slot), RelationGetDescr(table), row->values,
						  row->nulls);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, AccessShareLock);
	return found && uuids_equal(DatumGetUUIDP(row->values[ROW_LOG_ID]), log_id);
}

/* It is most often in the same segment as the one before. */
bool
fetch_one_logged(const pg_uuid_t *log_id, Row *row)
{
	static int segment;
	ScanKeyData key = key_equal(1, F_UUID_EQ, UUIDPGetDatum(log_id));

	for (int tried = 0; tried < SEGMENT_COUNT; tried++, segment = (segment + 1) % SEGMENT_COUNT)
		if (table_find_row(catalog()->segments[segment], log_segment_index(segment),
						   GetActiveSnapshot(), &key, 1, row->values, row->nulls, ROW_COLUMNS))
			return true;
	return false;
}
