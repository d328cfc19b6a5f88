/* Spans against a bitmap of the same values. */
#include "postgres.h"

#include "unit.h"
#include "util/spans.h"

static uint64
bits(int lo, int hi)
{
	return lo < hi ? (UINT64CONST(1) << hi) - (UINT64CONST(1) << lo) : 0;
}

static bool
same(const Spans *spans, uint64 expected)
{
	for (int i = 1; i < spans->count; i++)
		if (spans->items[i - 1].hi >= spans->items[i].lo)
			return false;
	for (int value = 0; value < 64; value++)
		if (spans_contain(spans, value) != (expected >> value & 1))
			return false;
	return spans_size(spans) == __builtin_popcountll(expected);
}

static Spans
random_spans(uint64 *model)
{
	Spans spans;

	*model = 0;
	spans_init(&spans);
	for (int i = random_below(30); i > 0; i--)
	{
		int lo = random_below(58);
		int hi = lo + random_below(5);

		spans_add(&spans, lo, hi);
		*model |= bits(lo, hi);
	}
	spans_sort(&spans);
	return spans;
}

static bool
pairs_agree(void)
{
	uint64 first_model;
	uint64 second_model;
	Spans first = random_spans(&first_model);
	Spans second = random_spans(&second_model);
	Spans rest = spans_without(&first, &second);

	spans_add_all(&first, &second);
	spans_sort(&first);

	bool agree =
		same(&rest, first_model & ~second_model) && same(&first, first_model | second_model);

	pfree(first.items);
	pfree(second.items);
	pfree(rest.items);
	return agree;
}

static bool
operations_agree(void)
{
	uint64 model;
	Spans spans = random_spans(&model);
	int lo = random_below(63);
	int hi = random_below(63);
	Spans missing = spans_complement(&spans, lo, hi);
	bool agree = same(&spans, model) && same(&missing, ~model & bits(lo, hi));

	spans_drop_below(&spans, lo / 2);
	model &= ~bits(0, lo / 2);
	agree &= same(&spans, model);

	int dropped = random_below(12);

	spans_drop_first(&spans, dropped);
	while (dropped-- > 0)
		model &= model - 1;
	agree &= same(&spans, model);
	pfree(spans.items);
	pfree(missing.items);
	return agree;
}

void
test_spans(void)
{
	check_property(operations_agree, 20000, "spans behave as sets");
	check_property(pairs_agree, 20000, "also in unions and differences");
}
