#include "postgres.h"

#include "util/spans.h"

void
spans_init(Spans *spans)
{
	spans->count = 0;
	spans->capacity = 8;
	spans->items = palloc(spans->capacity * sizeof(Span));
}

/* After adding out of order, call spans_sort() before anything else. */
void
spans_add(Spans *spans, int64 lo, int64 hi)
{
	if (lo >= hi)
		return;
	if (spans->count > 0)
	{
		Span *last = &spans->items[spans->count - 1];

		if (lo <= last->hi && hi >= last->lo)
		{
			*last = (Span){Min(lo, last->lo), Max(hi, last->hi)};
			return;
		}
	}
	if (spans->count == spans->capacity)
	{
		spans->capacity *= 2;
		spans->items = repalloc(spans->items, spans->capacity * sizeof(Span));
	}
	spans->items[spans->count++] = (Span){lo, hi};
}

static int
compare_spans(const void *a, const void *b)
{
	int64 left = ((const Span *) a)->lo;
	int64 right = ((const Span *) b)->lo;

	return (left > right) - (left < right);
}

void
spans_sort(Spans *spans)
{
	int count = spans->count;

	qsort(spans->items, count, sizeof(Span), compare_spans);
	spans->count = 0;
	for (int i = 0; i < count; i++)
		spans_add(spans, spans->items[i].lo, spans->items[i].hi);
}

void
spans_add_all(Spans *spans, const Spans *more)
{
	for (int i = 0; i < more->count; i++)
		spans_add(spans, more->items[i].lo, more->items[i].hi);
}

/* The index of the first span that ends after the value; the count if none does. */
int
spans_search(const Spans *spans, int64 value)
{
	int lo = 0;
	int hi = spans->count;

	while (lo < hi)
	{
		int middle = lo + (hi - lo) / 2;

		if (spans->items[middle].hi <= value)
			lo = middle + 1;
		else
			hi = middle;
	}
	return lo;
}

bool
spans_contain(const Spans *spans, int64 value)
{
	int i = spans_search(spans, value);

	return i < spans->count && spans->items[i].lo <= value;
}

int64
spans_size(const Spans *spans)
{
	int64 size = 0;

	for (int i = 0; i < spans->count; i++)
		size += spans->items[i].hi - spans->items[i].lo;
	return size;
}

void
spans_drop_below(Spans *spans, int64 value)
{
	int first = spans_search(spans, value);

	spans->count -= first;
	if (first > 0)
		memmove(spans->items, spans->items + first, spans->count * sizeof(Span));
	if (spans->count > 0)
		spans->items[0].lo = Max(spans->items[0].lo, value);
}

/* Removes that many of the lowest values. */
void
spans_drop_first(Spans *spans, int64 values)
{
	for (int i = 0; i < spans->count; i++)
	{
		Span span = spans->items[i];

		if (values < span.hi - span.lo)
		{
			spans_drop_below(spans, span.lo + values);
			return;
		}
		values -= span.hi - span.lo;
	}
	spans->count = 0;
}

/* The values from lo up to hi that are not in the set. */
Spans
spans_complement(const Spans *spans, int64 lo, int64 hi)
{
	return spans_without(&(Spans){&(Span){lo, hi}, 1}, spans);
}

Spans
spans_without(const Spans *spans, const Spans *unwanted)
{
	Spans rest;

	spans_init(&rest);
	for (int i = 0; i < spans->count; i++)
	{
		Span span = spans->items[i];

		for (int k = spans_search(unwanted, span.lo);
			 k < unwanted->count && unwanted->items[k].lo < span.hi; k++)
		{
			spans_add(&rest, span.lo, unwanted->items[k].lo);
			span.lo = unwanted->items[k].hi;
		}
		spans_add(&rest, span.lo, span.hi);
	}
	return rest;
}
