#include "postgres.h"

#include "lib/qunique.h"

#include "log/gaps.h"

#define NOTHING_DUE PG_INT64_MAX

typedef struct Pass
{
	Gaps *gaps;
	const GapView *view;
	int budget;
	Spans *found;
} Pass;

/* The last span of "unsequenced" is the endless one, above all that has been sequenced. */
void
gaps_init(Gaps *gaps, const Spans *unsequenced, TransactionId next_xid)
{
	spans_init(&gaps->open);
	for (int i = 0; i < unsequenced->count - 1; i++)
		spans_add(&gaps->open, unsequenced->items[i].lo, unsequenced->items[i].hi);
	gaps->next = unsequenced->items[unsequenced->count - 1].lo;
	gaps->due_from = 0;
	gaps->cohort_capacity = 8;
	gaps->cohorts = palloc(gaps->cohort_capacity * sizeof(Cohort));
	gaps->cohorts[0] = (Cohort){gaps->next, next_xid, -1};
	gaps->cohort_count = 1;
}

int64
gaps_lowest_open(const Gaps *gaps)
{
	return gaps->open.count > 0 ? gaps->open.items[0].lo : gaps->next;
}

static int
compare_xids(const void *a, const void *b)
{
	int32 difference = (int32) (*(const TransactionId *) a - *(const TransactionId *) b);

	return (difference > 0) - (difference < 0);
}

static int64
count_owners(const GapView *view, TransactionId horizon)
{
	int64 owners = Max((int32) (horizon - view->xmax), 0);

	for (int i = 0; i < view->running_count && compare_xids(&view->running[i], &horizon) < 0; i++)
		owners++;
	return owners;
}

/* Owner sets are nested, so neighbours with as many owners have the same ones, and merge. */
static void
add_cohort(Gaps *gaps, Cohort cohort)
{
	if (gaps->cohort_count > 0 && gaps->cohorts[gaps->cohort_count - 1].owners == cohort.owners)
		gaps->cohort_count--;
	else if (gaps->cohort_count == gaps->cohort_capacity)
	{
		gaps->cohort_capacity *= 2;
		gaps->cohorts = repalloc(gaps->cohorts, gaps->cohort_capacity * sizeof(Cohort));
	}
	gaps->cohorts[gaps->cohort_count++] = cohort;
}

static void
mark_due(Gaps *gaps, const GapView *view)
{
	int count = gaps->cohort_count;
	int64 start = 0;

	gaps->cohort_count = 0;
	for (int i = 0; i < count; i++)
	{
		Cohort cohort = gaps->cohorts[i];
		int64 owners = count_owners(view, cohort.horizon);

		if (owners != cohort.owners)
			gaps->due_from = Min(gaps->due_from, start);
		cohort.owners = owners;
		add_cohort(gaps, cohort);
		start = cohort.end;
	}
}

/*
 * Sorts positions into found and open ones, up to the span's last row, and returns the position
 * after that row.  *finished is false if the budget ran out first.
 */
static int64
read_span(Pass *pass, Span span, bool *finished)
{
	int64 at = span.lo;

	*finished = false;
	while (pass->budget-- > 0)
	{
		bool visible;
		int64 row = pass->view->seek(pass->view->arg, at, span.hi, &visible);

		if (row < span.hi)
		{
			spans_add(&pass->gaps->open, at, row);
			spans_add(visible ? pass->found : &pass->gaps->open, row, row + 1);
			at = row + 1;
		}
		if (row >= span.hi - 1)
		{
			*finished = true;
			break;
		}
	}
	return at;
}

/* Whatever the budget does not reach stays due, and then this returns false. */
static bool
read_due_gaps(Pass *pass)
{
	Gaps *gaps = pass->gaps;
	int first = spans_search(&gaps->open, gaps->due_from);
	int count = gaps->open.count - first;
	Span *due =
		memcpy(palloc(count * sizeof(Span)), gaps->open.items + first, count * sizeof(Span));
	int64 from = gaps->due_from;
	bool finished = true;

	gaps->open.count = first;
	gaps->due_from = NOTHING_DUE;
	for (int i = 0; i < count; i++)
	{
		int64 unread = due[i].lo;

		if (finished)
		{
			spans_add(&gaps->open, due[i].lo, from);
			unread = read_span(pass, (Span){Max(due[i].lo, from), due[i].hi}, &finished);
			if (!finished)
				gaps->due_from = unread;
		}
		spans_add(&gaps->open, unread, due[i].hi);
	}
	pfree(due);
	return finished;
}

/* A tail of invisible rows becomes a gap too, or a large open transaction is read on every pass. */
static bool
read_tail(Pass *pass)
{
	Gaps *gaps = pass->gaps;
	bool finished;
	int64 next = read_span(pass, (Span){gaps->next, pass->view->end}, &finished);

	if (next > gaps->next)
	{
		TransactionId horizon = pass->view->next_xid(pass->view->arg);

		add_cohort(gaps, (Cohort){next, horizon, count_owners(pass->view, horizon)});
		gaps->next = next;
	}
	return finished;
}

static void
drop_void_gaps(Gaps *gaps)
{
	if (gaps->cohort_count > 0 && gaps->cohorts[0].owners == 0)
		spans_drop_below(&gaps->open, Min(gaps->cohorts[0].end, gaps->due_from));
	if (gaps->open.count == 0)
		gaps->cohort_count = 0;
}

/*
 * Adds the positions that have become visible to "found", looking at no more than "budget" rows.
 * It goes in position order and cuts only a suffix, which keeps each key in order.  Returns false
 * if it was cut.
 */
bool
gaps_pass(Gaps *gaps, GapView *view, int budget, Spans *found)
{
	Pass pass = {gaps, view, budget, found};

	/* PREPARE TRANSACTION briefly lists an xid twice. */
	qsort(view->running, view->running_count, sizeof(TransactionId), compare_xids);
	view->running_count =
		(int) qunique(view->running, view->running_count, sizeof(TransactionId), compare_xids);
	mark_due(gaps, view);

	bool finished = read_due_gaps(&pass) && read_tail(&pass);

	drop_void_gaps(gaps);
	return finished;
}
