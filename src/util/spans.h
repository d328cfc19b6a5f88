/* Sets of integers as sorted, disjoint, half-open spans: int8multirange in a form C can edit. */
#ifndef UTIL_SPANS_H
#define UTIL_SPANS_H

typedef struct Span
{
	int64 lo;
	int64 hi; /* exclusive */
} Span;

typedef struct Spans
{
	Span *items; /* stays in the memory context of spans_init() */
	int count;
	int capacity;
} Spans;

extern void spans_init(Spans *spans);
extern void spans_add(Spans *spans, int64 lo, int64 hi);
extern void spans_add_all(Spans *spans, const Spans *more);
extern void spans_sort(Spans *spans);
extern int spans_search(const Spans *spans, int64 value);
extern bool spans_contain(const Spans *spans, int64 value);
extern int64 spans_size(const Spans *spans);
extern void spans_drop_below(Spans *spans, int64 value);
extern void spans_drop_first(Spans *spans, int64 values);
extern Spans spans_complement(const Spans *spans, int64 lo, int64 hi);
extern Spans spans_without(const Spans *spans, const Spans *unwanted);

/* In multirange.c, as they need a server. */
extern Spans spans_from_datum(Datum multirange);
extern Datum spans_to_datum(const Spans *spans);

#endif
