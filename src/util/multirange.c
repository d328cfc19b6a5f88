/* Spans to and from int8multirange.  Every range that we store has both bounds. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/multirangetypes.h"

#include "util/compat.h"
#include "util/spans.h"

Spans
spans_from_datum(Datum multirange)
{
	TypeCacheEntry *type = lookup_type_cache(INT8RANGEOID, TYPECACHE_RANGE_INFO);
	MultirangeType *ranges = DatumGetMultirangeTypeP(multirange);
	Spans spans;

	spans_init(&spans);
	for (uint32 i = 0; i < ranges->rangeCount; i++)
	{
		RangeBound lower;
		RangeBound upper;

		multirange_get_bounds(type, ranges, i, &lower, &upper);
		spans_add(&spans, DatumGetInt64(lower.val), DatumGetInt64(upper.val));
	}
	if (PointerGetDatum(ranges) != multirange)
		pfree(ranges);
	return spans;
}

Datum
spans_to_datum(const Spans *spans)
{
	TypeCacheEntry *type = lookup_type_cache(INT8RANGEOID, TYPECACHE_RANGE_INFO);
	RangeType **ranges = palloc(spans->count * sizeof(RangeType *));

	for (int i = 0; i < spans->count; i++)
	{
		RangeBound lower = {Int64GetDatum(spans->items[i].lo), .inclusive = true, .lower = true};
		RangeBound upper = {Int64GetDatum(spans->items[i].hi)};

		ranges[i] = compat_make_range(type, &lower, &upper);
	}
	return PointerGetDatum(make_multirange(INT8MULTIRANGEOID, type, spans->count, ranges));
}
