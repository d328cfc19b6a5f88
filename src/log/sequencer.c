#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "log/append.h"
#include "log/fence.h"
#include "log/gaps.h"
#include "log/sequencer.h"
#include "shared/registry.h"
#include "util/fault.h"

/* Keeps a pass near a millisecond. */
#define ROWS_PER_PASS 8192

typedef struct PassScan
{
	LogScan *scan;
	TransactionId synchronous_from;
	TransactionId last_xmin;
	XLogRecPtr commit_lsn; /* the latest of the visible rows' asynchronous commits */
} PassScan;

static Gaps gaps;
static LogChunk last_chunk;

/* Transaction ids are never stored, so any transaction now running may own an old gap. */
void
sequencer_start(Snapshot snapshot)
{
	last_chunk = chunks_last(snapshot);

	Spans unsequenced = chunks_positions_after(snapshot, last_chunk.last_ordinal);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	gaps_init(&gaps, &unsequenced, ReadNextTransactionId());
	MemoryContextSwitchTo(caller);
	registry_note_asynchronous(); /* nobody has listened until now */
	fence_start(last_chunk.last_ordinal);
}

/*
 * PostgreSQL keeps one commit position for every 32 transactions, and our own asynchronous commits
 * move it.  Going by that for a synchronous commit would cost a second flush.
 */
static void
note_commit(PassScan *pass, TransactionId xid)
{
	if (xid == pass->last_xmin || TransactionIdFollowsOrEquals(xid, pass->synchronous_from))
		return;

	XLogRecPtr commit_lsn = TransactionIdGetCommitLSN(xid);

	pass->last_xmin = xid;
	pass->commit_lsn = Max(pass->commit_lsn, commit_lsn);
}

static int64
seek(void *arg, int64 from, int64 end, bool *visible)
{
	PassScan *pass = arg;
	int64 position = log_scan_seek(pass->scan, from);
	HeapTuple tuple = position < end ? log_scan_fetch(pass->scan) : NULL;

	*visible = tuple != NULL;
	if (tuple)
		note_commit(pass, HeapTupleHeaderGetXmin(tuple->t_data));
	return position;
}

static TransactionId
next_xid(void *arg)
{
	return ReadNextTransactionId();
}

/*
 * Appends at most one chunk; false if there is more to do at once.  The calling transaction must
 * not have appended to the log, since the fence cannot know where its commit will be.
 */
bool
sequencer_pass(Snapshot snapshot)
{
	PassScan pass = {log_scan_begin(snapshot, ALL_SEGMENTS), registry_synchronous_from()};
	size_t size = snapshot->xcnt * sizeof(TransactionId);
	GapView view = {.running = palloc(size),
					.running_count = (int) snapshot->xcnt,
					.xmax = snapshot->xmax,
					.seek = seek,
					.next_xid = next_xid,
					.arg = &pass,
					.end = POSITION_END};
	Spans found;

	Assert(registry_is_leader());
	Assert(!TransactionIdIsCurrentTransactionId(log_appended_in));
	if (size > 0)
		memcpy(view.running, snapshot->xip, size);
	spans_init(&found);

	bool finished = gaps_pass(&gaps, &view, ROWS_PER_PASS, &found);

	log_scan_end(pass.scan);
	if (found.count > 0)
	{
		Assert(found.items[0].lo >= last_chunk.lowest_open);
		last_chunk.last_ordinal += spans_size(&found);
		last_chunk.lowest_open = gaps_lowest_open(&gaps);
		last_chunk.highest = Max(last_chunk.highest, found.items[found.count - 1].hi - 1);
		last_chunk.sequenced_at = GetCurrentTimestamp();
		chunks_append(&last_chunk, &found);
		FAULT_POINT("chunk_appended");
		fence_add_chunk(last_chunk.last_ordinal, pass.commit_lsn);
	}
	return finished;
}

const LogChunk *
sequencer_last_chunk(void)
{
	return &last_chunk;
}

bool
sequencer_has_gaps(void)
{
	return gaps.open.count > 0;
}
