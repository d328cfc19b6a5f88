#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "port/pg_crc32c.h"
#include "utils/snapmgr.h"

#include "log/lanes.h"
#include "log/scan.h"
#include "log/log_id.h"

/* Saved progress refers to lanes, so they are the same in every encoding and on every processor. */
static int
key_lane(Datum key)
{
	const text *stored = DatumGetTextPP(key);
	const char *bytes = VARDATA_ANY(stored);
	int size = VARSIZE_ANY_EXHDR(stored);
	const char *utf8 = pg_server_to_any(bytes, size, PG_UTF8);
	pg_crc32c sum;

	INIT_CRC32C(sum);
	COMP_CRC32C(sum, utf8, utf8 == bytes ? size : strlen(utf8));
	return (int) (murmurhash32(sum) % LANE_COUNT);
}

int
row_lane(const Row *row)
{
	if (!row->nulls[ROW_KEY])
		return key_lane(row->values[ROW_KEY]);
	return (int) (murmurhash32(log_id_position(DatumGetUUIDP(row->values[ROW_LOG_ID]))) %
				  LANE_COUNT);
}

/* in_lanes(slot, key, lanes); only the key can be null. */
PG_FUNCTION_INFO_V1(saga_outbox_in_lanes);
Datum
saga_outbox_in_lanes(PG_FUNCTION_ARGS)
{
	Row row = row_empty();

	if (PG_ARGISNULL(0) || PG_ARGISNULL(2))
		PG_RETURN_NULL();
	row_set(&row, ROW_LOG_ID, PG_GETARG_DATUM(0));
	if (!PG_ARGISNULL(1))
		row_set(&row, ROW_KEY, PG_GETARG_DATUM(1));
	PG_RETURN_BOOL(row_is_in_lanes(&row, PG_GETARG_INT64(2)));
}

typedef struct Sieve
{
	Lanes lanes;
	Spans kept;
} Sieve;

static bool
sift_row(LogScan *scan, int64 position, HeapTuple tuple, void *arg)
{
	Sieve *sieve = arg;
	Row row;

	log_scan_deform(scan, tuple, &row);
	if (row_is_in_lanes(&row, sieve->lanes))
		spans_add(&sieve->kept, position, position + 1);
	return true;
}

/* positions_in_lanes(positions, lanes) */
PG_FUNCTION_INFO_V1(saga_outbox_positions_in_lanes);
Datum
saga_outbox_positions_in_lanes(PG_FUNCTION_ARGS)
{
	Spans positions = spans_from_datum(PG_GETARG_DATUM(0));
	Sieve sieve = {PG_GETARG_INT64(1)};

	spans_init(&sieve.kept);
	if (positions.count > 0)
		log_visit(GetActiveSnapshot(), ALL_SEGMENTS, &positions, sift_row, &sieve);
	return spans_to_datum(&sieve.kept);
}
