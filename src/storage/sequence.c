/*
 * nextval() makes its sequence the one that lastval() reports, and PostgreSQL has no way to put
 * that back.  So this advances the sequence's page itself, by PostgreSQL's protocol, and the two
 * can be mixed: the WAL has a value some way ahead, "log_cnt" counts the values that are left
 * before that one, and the first change after a checkpoint is logged again.
 *
 * It always counts by one and caches nothing, whatever ALTER SEQUENCE says.  The sequencer needs
 * that: a cached position could fill a gap that it had declared void.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "tcop/utility.h"
#include "utils/rel.h"

#include "storage/sequence.h"
#include "storage/write_lock.h"

#define VALUES_PER_RECORD 32

static Form_pg_sequence_data
state_on(Page page)
{
	HeapTupleData row = {
		.t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, FirstOffsetNumber))};

	return (Form_pg_sequence_data) GETSTRUCT(&row);
}

static int64
advance(Relation sequence, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	Form_pg_sequence_data state = state_on(page);
	int64 value = state->last_value + (state->is_called ? 1 : 0);
	bool logged_already =
		state->is_called && state->log_cnt > 0 && PageGetLSN(page) > GetRedoRecPtr();
	int64 left = logged_already ? state->log_cnt - 1 : VALUES_PER_RECORD;

	START_CRIT_SECTION();
	MarkBufferDirty(buffer);
	state->is_called = true;
	if (!logged_already && RelationNeedsWAL(sequence))
	{
		state->last_value = value + left;
		state->log_cnt = 0;
		log_newpage_buffer(buffer, true);
	}
	state->last_value = value;
	state->log_cnt = left;
	END_CRIT_SECTION();
	return value;
}

/* The caller checks the range. */
int64
sequence_next(Oid sequence)
{
	PreventCommandIfReadOnly("nextval()");

	/* Only a transaction with an id flushes the WAL when it commits. */
	(void) GetTopTransactionId();
	write_lock_acquire(sequence);

	Relation relation = relation_open(sequence, NoLock);

	if (relation->rd_rel->relkind != RELKIND_SEQUENCE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a sequence", RelationGetRelationName(relation)));

	Buffer buffer = ReadBuffer(relation, 0);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);

	int64 value = advance(relation, buffer);

	UnlockReleaseBuffer(buffer);
	relation_close(relation, NoLock);
	return value;
}

PG_FUNCTION_INFO_V1(saga_outbox_next_value);
Datum
saga_outbox_next_value(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(sequence_next(PG_GETARG_OID(0)));
}
