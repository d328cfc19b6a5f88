#include "postgres.h"

#include "common/pg_prng.h"
#include "fmgr.h"
#include "port/pg_bswap.h"

#include "log/log_id.h"
#include "util/clock.h"

#define RANDOM_BITS 26
#define LOW_POSITION_BITS 36
#define LOW_POSITION_MASK ((UINT64CONST(1) << LOW_POSITION_BITS) - 1)

typedef struct Halves
{
	uint64 high;
	uint64 low;
} Halves;

static inline Halves
split(const pg_uuid_t *uuid)
{
	Halves stored;

	memcpy(&stored, uuid->data, UUID_LEN);
	return (Halves){pg_ntoh64(stored.high), pg_ntoh64(stored.low)};
}

static pg_uuid_t
build(uint64 milliseconds, uint64 position, uint64 random)
{
	Halves stored = {
		pg_hton64(milliseconds << 16 | 0x7000 | position >> LOW_POSITION_BITS),
		pg_hton64(UINT64CONST(1) << 63 | (position & LOW_POSITION_MASK) << RANDOM_BITS | random)};
	pg_uuid_t log_id;

	memcpy(log_id.data, &stored, UUID_LEN);
	return log_id;
}

pg_uuid_t
log_id_make(int64 position, TimestampTz time)
{
	Assert(position >= 0 && position <= POSITION_END);
	return build((time - UNIX_EPOCH) / 1000, position,
				 pg_prng_uint64(&pg_global_prng_state) >> (64 - RANDOM_BITS));
}

/* Sorts before every log id of this position and after those of lower ones. */
pg_uuid_t
log_id_floor(int64 position)
{
	return build(0, position, 0);
}

int64
log_id_position(const pg_uuid_t *log_id)
{
	Halves bits = split(log_id);

	return (int64) ((bits.high & 0xFFF) << LOW_POSITION_BITS |
					(bits.low >> RANDOM_BITS & LOW_POSITION_MASK));
}

TimestampTz
log_id_time(const pg_uuid_t *log_id)
{
	return (int64) (split(log_id).high >> 16) * 1000 + UNIX_EPOCH;
}

/* Orders by position, yet calls the same values equal as uuid does, so "id = ..." can use it. */
static inline int
compare_log_ids(FunctionCallInfo fcinfo)
{
	Halves a = split(PG_GETARG_UUID_P(0));
	Halves b = split(PG_GETARG_UUID_P(1));

	if ((uint16) a.high != (uint16) b.high)
		return (uint16) a.high < (uint16) b.high ? -1 : 1;
	if (a.low != b.low)
		return a.low < b.low ? -1 : 1;
	return (a.high > b.high) - (a.high < b.high);
}

#define LOG_ID_FUNCTION(name, result)                                                              \
	PG_FUNCTION_INFO_V1(saga_outbox_slot_##name);                                                  \
	Datum saga_outbox_slot_##name(PG_FUNCTION_ARGS)                                                \
	{                                                                                              \
		return result;                                                                             \
	}                                                                                              \
	extern int no_such_variable

LOG_ID_FUNCTION(cmp, Int32GetDatum(compare_log_ids(fcinfo)));
LOG_ID_FUNCTION(lt, BoolGetDatum(compare_log_ids(fcinfo) < 0));
LOG_ID_FUNCTION(le, BoolGetDatum(compare_log_ids(fcinfo) <= 0));
LOG_ID_FUNCTION(ge, BoolGetDatum(compare_log_ids(fcinfo) >= 0));
LOG_ID_FUNCTION(gt, BoolGetDatum(compare_log_ids(fcinfo) > 0));
LOG_ID_FUNCTION(position, Int64GetDatum(log_id_position(PG_GETARG_UUID_P(0))));

PG_FUNCTION_INFO_V1(saga_outbox_slot_floor);
Datum
saga_outbox_slot_floor(PG_FUNCTION_ARGS)
{
	pg_uuid_t *log_id = palloc(sizeof(pg_uuid_t));

	*log_id = log_id_floor(PG_GETARG_INT64(0));
	PG_RETURN_UUID_P(log_id);
}
