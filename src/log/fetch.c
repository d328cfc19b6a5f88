#include "postgres.h"

#include "utils/snapmgr.h"

#include "log/fetch.h"
#include "storage/catalog.h"
#include "storage/table.h"

bool
fetch_parked(const pg_uuid_t *id, int32 sink_id, Row *row)
{
	ScanKeyData keys[] = {key_equal(1, F_UUID_EQ, UUIDPGetDatum(id)),
						  key_equal(2, F_INT4EQ, Int32GetDatum(sink_id))};

	return table_find_row(catalog()->parked, "parked_pkey", GetActiveSnapshot(), keys,
						  lengthof(keys), row->values, row->nulls, ROW_COLUMNS) != NULL;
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
