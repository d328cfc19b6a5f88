/*
 * The sequencer's reasoning, free of any server state so that it can be tested against a model.
 *
 * Positions commit out of order.  A position that has been passed without showing a visible row is
 * open: some transaction that was running then may still commit a row there.  Since a producer
 * takes its xid before its position, those possible owners are the running xids below the horizon,
 * the next xid as read after the scan.  That set only shrinks.  Whenever it does the gap is read
 * again, and when it is empty under the snapshot of that reading, the gap is void.
 *
 * Later gaps have later horizons, so their owners include those of earlier gaps.  Hence the gaps
 * that are due always lie above some position, and those that are void below some position.
 */
#ifndef LOG_GAPS_H
#define LOG_GAPS_H

#include "util/spans.h"

/* The open positions from the previous cohort's end up to this one's, which share their owners. */
typedef struct Cohort
{
	int64 end;
	TransactionId horizon;
	int64 owners;
} Cohort;

typedef struct Gaps
{
	Spans open;
	int64 next;     /* nothing from here on has been scanned */
	int64 due_from; /* open positions from here on must be read again */
	Cohort *cohorts;
	int cohort_count;
	int cohort_capacity;
} Gaps;

/* One snapshot, and the log as seen under it. */
typedef struct GapView
{
	TransactionId *running; /* may list an xid twice; is sorted in place */
	int running_count;
	TransactionId xmax; /* it and all later xids count as running */

	/* The first row at or after "from", visible or not, or any position from "end" on. */
	int64 (*seek)(void *arg, int64 from, int64 end, bool *visible);
	TransactionId (*next_xid)(void *arg);
	void *arg;
	int64 end; /* above every position */
} GapView;

extern void gaps_init(Gaps *gaps, const Spans *unsequenced, TransactionId next_xid);
extern bool gaps_pass(Gaps *gaps, GapView *view, int budget, Spans *found);
extern int64 gaps_lowest_open(const Gaps *gaps);

#endif
