#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "saga/definitions.h"
#include "saga/item_store.h"
#include "saga/run.h"
#include "saga/step_codec.h"
#include "storage/catalog.h"
#include "storage/guarded_row.h"
#include "storage/locks.h"
#include "storage/query.h"
#include "storage/table.h"
#include "util/compat.h"
#include "util/ids.h"
#include "util/json_text.h"
#include "util/settings.h"

enum
{
	RUN_ID,
	RUN_STARTED_AT,
	RUN_ENDED_AT,
	RUN_WAKE_AT,
	RUN_DEADLINE,
	RUN_DEFINITION_ID,
	RUN_OWNER,
	RUN_ENTRY_COUNT,
	RUN_ABORT_WANTED,
	RUN_NEEDS_PERSON,
	RUN_STATE,
	RUN_CURRENT_STEP,
	RUN_KEY,
	RUN_STEPS,
	RUN_INPUT,
	RUN_RESULTS,
	RUN_ERROR,
	RUN_MAILBOX,
	RUN_PARENT_ID,
	RUN_PARENT_STEP,
	RUN_PARENT_OP,
	RUN_PARENT_ATTEMPT,
	RUN_DEPTH,
	RUN_HEADERS,
	RUN_PLAN,
	RUN_SET_ASIDE_FROM,
	RUN_LAST_ERROR,
	RUN_ERROR_KIND,
	RUN_RETRYING,
	RUN_LATE_FROM,
	RUN_FUNCTION_AT,
	RUN_BLOCKED_SINCE,
	RUN_SAVED_AT,
	RUN_LOCK,
	RUN_AWAITS_LOCK,
	RUN_RESULTS_APART,
	RUN_SIZE_APART,
	RUN_COLUMNS,
};

static const pg_uuid_t *in_function_of;
static bool function_has_looked;

static uint64
lock_id(const pg_uuid_t *id)
{
	return hash_bytes_extended(id->data, UUID_LEN, 0);
}

LOCKTAG
run_lock_tag(const pg_uuid_t *id)
{
	return lock_tag(LOCK_SPACE_SAGA, lock_id(id));
}

/* For assertions. */
bool
run_is_locked_by_us(const pg_uuid_t *id)
{
	return lock_is_held(LOCK_SPACE_SAGA, lock_id(id), ExclusiveLock);
}

/* For assertions: the run is new, or we have its lock, or our uncommitted row stands in for that.
 */
bool
run_may_change(const Run *run)
{
	return !run->stored || run_is_locked_by_us(&run->id) ||
		   TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(run->stored->t_data));
}

static GuardedRow
row_of(const pg_uuid_t *id)
{
	return (GuardedRow){
		catalog()->saga_runs, "saga_runs_pkey", {key_equal(1, F_UUID_EQ, UUIDPGetDatum(id))}, 1};
}

/* For whoever has just got the lock.  Nobody can come to hold the saga while that is kept. */
bool
run_is_held(const pg_uuid_t *id)
{
	GuardedRow row = row_of(id);

	Assert(run_is_locked_by_us(id));
	return TransactionIdIsValid(guarded_row_writer(&row));
}

/* To the end of the transaction. */
bool
run_lock(const pg_uuid_t *id, bool wait)
{
	GuardedRow row = row_of(id);

	return guarded_row_lock(&row, run_lock_tag(id), ExclusiveLock, wait);
}

/* For sessions, which call run_unlock() when they have saved the run or left it as it was. */
Run *
run_lock_and_reread(Run *run)
{
	run_lock(&run->id, true);

	Run *locked = run_find(&run->id, SnapshotSelf);

	run = locked ? locked : run;
	run->locked_by_session = true;
	return run;
}

void
run_unlock(Run *run)
{
	LOCKTAG tag = run_lock_tag(&run->id);

	if (run->locked_by_session)
		LockRelease(&tag, ExclusiveLock, false);
	run->locked_by_session = false;
}

/* What the function is told of the saga must be all that has happened to it. */
void
run_enter_function(Run *run)
{
	if (run->changed)
	{
		run_save(run, GetCurrentTimestamp());
		run_reread(run);
	}
	in_function_of = &run->id;
	function_has_looked = false;
}

bool
run_leave_function(void)
{
	in_function_of = NULL;
	return function_has_looked;
}

bool
run_is_in_function(const pg_uuid_t *id)
{
	return in_function_of && uuids_equal(in_function_of, id);
}

static const char *
text_or_null(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? NULL : TextDatumGetCString(values[column]);
}

static TimestampTz
time_or_never(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? NEVER : DatumGetTimestampTz(values[column]);
}

/* All but the definition and the steps.  In their place the run has a definition with no steps. */
static Run
read_row(const Datum *values, const bool *nulls)
{
	Definition *empty = palloc(sizeof(Definition));
	Run run = {
		.id = *DatumGetUUIDP(values[RUN_ID]),
		.definition = empty,
		.owner = DatumGetObjectId(values[RUN_OWNER]),
		.progression = {SAGA_STUCK, DatumGetBool(values[RUN_ABORT_WANTED]),
						time_or_never(values, nulls, RUN_DEADLINE),
						.awaits_lock = !nulls[RUN_AWAITS_LOCK]},
		.started_at = DatumGetTimestampTz(values[RUN_STARTED_AT]),
		.ended_at = time_or_never(values, nulls, RUN_ENDED_AT),
		.due = {time_or_never(values, nulls, RUN_WAKE_AT),
				time_or_never(values, nulls, RUN_FUNCTION_AT),
				time_or_never(values, nulls, RUN_BLOCKED_SINCE)},
		.entry_count = DatumGetInt32(values[RUN_ENTRY_COUNT]),
		.key = text_or_null(values, nulls, RUN_KEY),
		.lock = text_or_null(values, nulls, RUN_LOCK),
		.error = text_or_null(values, nulls, RUN_ERROR),
		.error_kind = text_or_null(values, nulls, RUN_ERROR_KIND),
		.last_error = text_or_null(values, nulls, RUN_LAST_ERROR),
		.set_aside_from = text_or_null(values, nulls, RUN_SET_ASIDE_FROM),
		.late_from = time_or_never(values, nulls, RUN_LATE_FROM),
		.input = values[RUN_INPUT],
		.results = values[RUN_RESULTS],
		.mailbox = nulls[RUN_MAILBOX] ? 0 : values[RUN_MAILBOX],
		.headers = nulls[RUN_HEADERS] ? 0 : values[RUN_HEADERS],
		.plan = nulls[RUN_PLAN] ? 0 : values[RUN_PLAN],
		.steps = values[RUN_STEPS],
		.results_apart = DatumGetInt32(values[RUN_RESULTS_APART]),
		.size_apart = DatumGetInt32(values[RUN_SIZE_APART]),
	};

	*empty = (Definition){
		.id = DatumGetInt32(values[RUN_DEFINITION_ID]), .name = "set aside", .pivot = NO_STEP};
	if (!nulls[RUN_PARENT_ID])
	{
		run.depth = DatumGetInt32(values[RUN_DEPTH]);
		run.parent = (AttemptId){
			*DatumGetUUIDP(values[RUN_PARENT_ID]), DatumGetInt32(values[RUN_PARENT_STEP]),
			DatumGetInt32(values[RUN_PARENT_OP]), DatumGetInt32(values[RUN_PARENT_ATTEMPT])};
	}
	return run;
}

/* Leaves the steps zeroed. */
void
run_read_definition(Run *run)
{
	run->definition = run->plan ? definitions_from_plan(DatumGetJsonbP(run->plan))
								: definitions_get(run->definition->id);
	run->progression.steps = palloc0(run->definition->step_count * sizeof(StepState));
}

/* For a run that is new, has just been read, or has another definition. */
void
run_make_room_for_items(Run *run)
{
	Progression *saga = &run->progression;

	if (run->definition->max_open_items == 0)
		return;

	Size size = (saga->open_count + run->definition->max_open_items) * sizeof(OpenItem);

	saga->open = saga->open ? repalloc(saga->open, size) : palloc(size);
	if (!saga->store)
		saga->store = item_store_open(&run->id);
}

/* On failure the steps are zeroed, and a state that has no name is read as running. */
static bool
try_to_read_progression(Run *run, const char *state)
{
	Progression *progression = &run->progression;

	run_read_definition(run);
	progression->state = 0;
	while (saga_state_names[progression->state] &&
		   strcmp(saga_state_names[progression->state], state) != 0)
		progression->state++;
	if (saga_state_names[progression->state] &&
		step_codec_decode(run->steps, progression, run->definition->step_count) &&
		machine_is_consistent(run->definition, progression))
	{
		run_make_room_for_items(run);
		return true;
	}
	progression->open_count = 0;
	if (!saga_state_names[progression->state])
		progression->state = SAGA_RUNNING;
	memset(progression->steps, 0, run->definition->step_count * sizeof(StepState));
	return false;
}

void
run_read_progression(Run *run, const char *state)
{
	if (!try_to_read_progression(run, state))
		ereport(
			ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("the stored state of saga %s does not fit its definition", uuid_text(&run->id)));
}

/*
 * NULL if there is no such saga.  The holder of its lock passes SnapshotSelf.  Others change
 * nothing, so damaged steps do not stop them, and the mail that they send has the saga set aside.
 */
Run *
run_find(const pg_uuid_t *id, Snapshot snapshot)
{
	ScanKeyData key = key_equal(1, F_UUID_EQ, UUIDPGetDatum(id));
	Datum values[RUN_COLUMNS];
	bool nulls[RUN_COLUMNS];
	HeapTuple stored = table_find_row(catalog()->saga_runs, "saga_runs_pkey", snapshot, &key, 1,
									  values, nulls, lengthof(values));

	if (!stored)
		return NULL;

	const char *state = TextDatumGetCString(values[RUN_STATE]);
	Run *run = palloc(sizeof(Run));

	*run = read_row(values, nulls);
	run->stored = stored;
	if (run->set_aside_from)
		run->progression.state = options_choose("state", state, saga_state_names);
	else if (snapshot != SnapshotSelf)
		(void) try_to_read_progression(run, state);
	else
	{
		run_read_progression(run, state);
		due_restore(
			run, DatumGetTimestampTz(values[nulls[RUN_SAVED_AT] ? RUN_STARTED_AT : RUN_SAVED_AT]));
	}
	return run;
}

/* A snapshot from before a wait for the table could miss the rows that pg_repack has rewritten. */
static void
push_latest_snapshot(void)
{
	LockRelationOid(catalog()->saga_runs, AccessShareLock);
	PushActiveSnapshot(GetLatestSnapshot());
}

static void
pop_latest_snapshot(void)
{
	PopActiveSnapshot();
	UnlockRelationOid(catalog()->saga_runs, AccessShareLock);
}

/* For a look without the lock.  Every function that acts on a saga begins with this. */
Run *
run_find_latest(const pg_uuid_t *id)
{
	function_has_looked |= run_is_in_function(id);
	push_latest_snapshot();

	Run *run = run_find(id, GetActiveSnapshot());

	pop_latest_snapshot();
	return run;
}

/* For the holder of the lock, once its transaction has written the row. */
void
run_reread(Run *run)
{
	Run *stored = run_find(&run->id, SnapshotSelf);

	if (!stored)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("saga %s has been deleted", uuid_text(&run->id)));
	stored->uses_cache = run->uses_cache;
	*run = *stored;
}

/* Equal exactly when the values are; jsonb's own hash takes -100 for 100. */
static Datum
digest_of(Jsonb *json)
{
	size_t limit = Min((size_t) setting_max_payload_size * 4, MaxAllocSize / 2);
	StringInfoData text;

	initStringInfo(&text);
	json_write_text(&text, json, NUMBERS_SHORTEST, limit);
	if ((size_t) text.len > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("as text, the input is larger than %zu bytes", limit));
	return DirectFunctionCall1(sha256_bytea,
							   PointerGetDatum(cstring_to_text_with_len(text.data, text.len)));
}

/*
 * Nearly every key is new, and SQL would make such a start half as costly again.  Looking first
 * keeps a repeated start from leaving a dead row, and from waiting for the disk.
 */
static bool
try_to_claim_new_key(Datum name, Datum key, const pg_uuid_t *id, Datum digest)
{
	ScanKeyData keys[] = {key_equal(1, F_TEXTEQ, name), key_equal(2, F_TEXTEQ, key)};
	NullableDatum columns[] = {argument(UUIDPGetDatum(id)),
							   argument(digest),
							   {.isnull = true},
							   argument(name),
							   argument(key),
							   {.isnull = true}};
	SnapshotData dirty;

	InitDirtySnapshot(dirty);
	return !table_find_row(catalog()->saga_keys, "saga_keys_pkey", &dirty, keys, lengthof(keys),
						   NULL, NULL, 0) &&
		   table_try_insert_row(catalog()->saga_keys, columns, lengthof(columns));
}

/* For a new run: its own id, or that of the saga that has its name and key already. */
const pg_uuid_t *
run_claim_key(const Run *run)
{
	Assert(!run->stored);
	if (!run->key)
		return &run->id;

	Datum name = CStringGetTextDatum(run->plan ? "" : run->definition->name);
	Datum key = CStringGetTextDatum(run->key);
	Datum digest = digest_of(DatumGetJsonbP(run->input));

	if (try_to_claim_new_key(name, key, &run->id, digest))
		return &run->id;

	const pg_uuid_t *first = DatumGetUUIDP(OidFunctionCall4(
		catalog_function("claim_saga_key"), name, key, UUIDPGetDatum(&run->id), digest));

	return uuids_equal(first, &run->id) ? &run->id : first;
}

/* InvalidOid if there is no such saga. */
Oid
run_owner(const pg_uuid_t *id)
{
	ScanKeyData key = key_equal(1, F_UUID_EQ, UUIDPGetDatum(id));
	Datum values[RUN_COLUMNS];
	bool nulls[RUN_COLUMNS];

	push_latest_snapshot();

	bool found = table_find_row(catalog()->saga_runs, "saga_runs_pkey", GetActiveSnapshot(), &key,
								1, values, nulls, lengthof(values));

	pop_latest_snapshot();
	return found ? DatumGetObjectId(values[RUN_OWNER]) : InvalidOid;
}

/* The final state, as text, of a saga that is past retention but whose key is kept; else raises. */
Datum
run_forgotten_state(const pg_uuid_t *id)
{
	return OidFunctionCall1(catalog_function("forgotten_state"), UUIDPGetDatum(id));
}

/* The steps that are under way, or else those that a person must look at. */
char *
run_current_steps(const Run *run)
{
	bool stopped = saga_needs_person(run->progression.state);
	Op failed_op = stopped ? machine_op_for_person(run->definition, &run->progression) : OP_ACTION;
	StringInfoData names = {0};

	for (int i = 0; i < run->definition->step_count; i++)
	{
		const StepState *step = &run->progression.steps[i];

		if (stopped ? !step_has_failed_at(step, failed_op) : !step_is_active(step))
			continue;
		if (names.data)
			appendStringInfoString(&names, ", ");
		else
			initStringInfo(&names);
		appendStringInfoString(&names, run->definition->steps[i].name);
	}
	return names.data;
}

/* A saga that is still behind keeps the time since which it has been. */
static TimestampTz
next_late_from(const Run *run, TimestampTz now)
{
	TimestampTz late_from = machine_late_from(run->definition, &run->progression, now);

	late_from = Min(late_from, run->due.blocked_since);
	return late_from > now ? late_from : Min(run->late_from, late_from);
}

static NullableDatum
time_or_null(TimestampTz time)
{
	return (NullableDatum){TimestampTzGetDatum(time), time == NEVER};
}

static void
write_row(const Run *run, TimestampTz now)
{
	const Progression *progression = &run->progression;
	bool retrying = machine_is_retrying(run->definition, progression);
	bool nested = run->depth > 0;
	NullableDatum columns[RUN_COLUMNS] = {
		[RUN_ID] = argument(UUIDPGetDatum(&run->id)),
		[RUN_STARTED_AT] = argument(TimestampTzGetDatum(run->started_at)),
		[RUN_ENDED_AT] = {TimestampTzGetDatum(Min(run->ended_at, now)),
						  !saga_has_ended(progression->state)},
		[RUN_WAKE_AT] = time_or_null(run->due.wake_at),
		[RUN_DEADLINE] = time_or_null(progression->deadline),
		[RUN_DEFINITION_ID] = {Int32GetDatum(run->definition->id), run->plan != 0},
		[RUN_OWNER] = argument(ObjectIdGetDatum(run->owner)),
		[RUN_ENTRY_COUNT] = argument(Int32GetDatum(run->entry_count)),
		[RUN_ABORT_WANTED] = argument(BoolGetDatum(progression->abort_wanted)),
		[RUN_NEEDS_PERSON] = argument(BoolGetDatum(saga_needs_person(progression->state))),
		[RUN_STATE] = argument_text(saga_state_names[progression->state]),
		[RUN_CURRENT_STEP] = argument_text(run_current_steps(run)),
		[RUN_KEY] = argument_text(run->key),
		[RUN_STEPS] = argument(step_codec_encode(progression, run->definition->step_count)),
		[RUN_INPUT] = argument(run->input),
		[RUN_RESULTS] = argument(run->results),
		[RUN_ERROR] = argument_text(run->error),
		[RUN_MAILBOX] = {run->mailbox, !run->mailbox},
		[RUN_PARENT_ID] = {UUIDPGetDatum(&run->parent.saga), !nested},
		[RUN_PARENT_STEP] = {Int32GetDatum(run->parent.step), !nested},
		[RUN_PARENT_OP] = {Int32GetDatum(run->parent.op), !nested},
		[RUN_PARENT_ATTEMPT] = {Int32GetDatum(run->parent.number), !nested},
		[RUN_DEPTH] = {Int32GetDatum(run->depth), !nested},
		[RUN_HEADERS] = {run->headers, !run->headers},
		[RUN_PLAN] = {run->plan, !run->plan},
		[RUN_SET_ASIDE_FROM] = argument_text(run->set_aside_from),
		[RUN_LAST_ERROR] = argument_text(retrying ? run->last_error : NULL),
		[RUN_ERROR_KIND] = argument_text(run->error_kind),
		[RUN_RETRYING] = argument(BoolGetDatum(retrying)),
		[RUN_LATE_FROM] = time_or_null(run->late_from),
		[RUN_FUNCTION_AT] = time_or_null(run->due.function_at),
		[RUN_BLOCKED_SINCE] = time_or_null(run->due.blocked_since),
		[RUN_SAVED_AT] = time_or_null(now),
		[RUN_RESULTS_APART] = {Int32GetDatum(run->results_apart), run->results_apart == 0},
		[RUN_SIZE_APART] = {Int32GetDatum(run->size_apart), run->size_apart == 0},
		[RUN_LOCK] = argument_text(run->lock),
		[RUN_AWAITS_LOCK] = {BoolGetDatum(true),
							 !progression->awaits_lock || saga_has_ended(progression->state)},
	};

	Assert(run_may_change(run));
	Assert(run->set_aside_from || machine_is_consistent(run->definition, progression));
	table_write_row(catalog()->saga_runs, run->stored ? &run->stored->t_self : NULL, columns,
					RUN_COLUMNS);
}

void
run_save(Run *run, TimestampTz now)
{
	Due before = run->due;

	if (!due_update(run, now) && !run->changed)
		return;
	run->late_from = next_late_from(run, now);
	if (run->progression.store)
		item_store_flush(run->progression.store);
	write_row(run, now);
	CommandCounterIncrement();
	due_announce(run, &before);
}

void
run_log(Run *run, int step, Op op, int attempt, const char *outcome, const char *detail)
{
	run_log_with_kind(run, step, op, attempt, outcome, detail, NULL);
}

void
run_log_with_kind(Run *run, int step, Op op, int attempt, const char *outcome, const char *detail,
				  const char *error_kind)
{
	bool of_step = step != NO_STEP;
	NullableDatum columns[] = {
		argument(UUIDPGetDatum(&run->id)),
		argument(TimestampTzGetDatum(GetCurrentTimestamp())),
		argument(Int32GetDatum(++run->entry_count)),
		{Int32GetDatum(attempt), attempt == 0},
		argument_text(of_step ? step_of(run->definition, step)->name : NULL),
		argument_text(of_step ? op_names[op] : NULL),
		argument_text(outcome),
		argument_text(detail),
		argument_text(error_kind),
		{Int32GetDatum(task_item(step)), !of_step || task_item(step) == NO_ITEM},
	};

	Assert(run_may_change(run));
	table_write_row(catalog()->saga_entries, NULL, columns, lengthof(columns));
	run->changed = true;
}
