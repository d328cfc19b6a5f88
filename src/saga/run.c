#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "saga/definitions.h"
#include "saga/run.h"
#include "util/catalog.h"
#include "util/compat.h"
#include "util/ids.h"
#include "util/json_text.h"
#include "util/locks.h"
#include "util/query.h"
#include "util/settings.h"
#include "util/table.h"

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
	RUN_COLUMNS,
};

#define FLAG_OUTSTANDING 0x1
#define FLAG_MAYBE_ACTED 0x2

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

/* To the end of the transaction. */
bool
run_lock(const pg_uuid_t *id, bool wait)
{
	return lock_acquire(LOCK_SPACE_SAGA, lock_id(id), ExclusiveLock, wait);
}

/* In network byte order, so that a dump can be restored on any machine. */
static Datum
encode_steps(const Run *run)
{
	StringInfoData out;

	pq_begintypsend(&out);
	for (int i = 0; i < run->definition->step_count; i++)
	{
		const StepState *step = &run->progression.steps[i];

		pq_sendint8(&out, step->phase);
		pq_sendint8(&out, (step->outstanding ? FLAG_OUTSTANDING : 0) |
							  (step->maybe_acted ? FLAG_MAYBE_ACTED : 0));
		pq_sendint32(&out, step->attempts);
		pq_sendint32(&out, step->forgiven);
		pq_sendint32(&out, step->sink_id);
		pq_sendint64(&out, step->due_at);
	}
	return PointerGetDatum(pq_endtypsend(&out));
}

static StepState *
decode_steps(Datum stored, int count)
{
	bytea *bytes = DatumGetByteaPP(stored);
	StringInfoData in = {VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes)};
	StepState *steps = palloc(count * sizeof(StepState));

	for (int i = 0; i < count; i++)
	{
		steps[i].phase = pq_getmsgbyte(&in);

		int flags = pq_getmsgbyte(&in);

		steps[i].outstanding = flags & FLAG_OUTSTANDING;
		steps[i].maybe_acted = flags & FLAG_MAYBE_ACTED;
		steps[i].attempts = (int) pq_getmsgint(&in, 4);
		steps[i].forgiven = (int) pq_getmsgint(&in, 4);
		steps[i].sink_id = (int32) pq_getmsgint(&in, 4);
		steps[i].due_at = pq_getmsgint64(&in);
	}
	return steps;
}

/* NULL if there is no such saga.  The holder of its lock passes SnapshotSelf. */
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

	const Definition *definition = nulls[RUN_PLAN]
									   ? definitions_get(DatumGetInt32(values[RUN_DEFINITION_ID]))
									   : definitions_from_plan(DatumGetJsonbP(values[RUN_PLAN]));
	Run *run = palloc(sizeof(Run));

	*run = (Run){
		.id = *id,
		.definition = definition,
		.owner = DatumGetObjectId(values[RUN_OWNER]),
		.progression = {options_choose("state", TextDatumGetCString(values[RUN_STATE]),
									   saga_state_names),
						DatumGetBool(values[RUN_ABORT_WANTED]),
						nulls[RUN_DEADLINE] ? NEVER : DatumGetTimestampTz(values[RUN_DEADLINE]),
						decode_steps(values[RUN_STEPS], definition->step_count)},
		.started_at = DatumGetTimestampTz(values[RUN_STARTED_AT]),
		.ended_at = nulls[RUN_ENDED_AT] ? NEVER : DatumGetTimestampTz(values[RUN_ENDED_AT]),
		.wake_at = nulls[RUN_WAKE_AT] ? NEVER : DatumGetTimestampTz(values[RUN_WAKE_AT]),
		.entry_count = DatumGetInt32(values[RUN_ENTRY_COUNT]),
		.key = nulls[RUN_KEY] ? NULL : TextDatumGetCString(values[RUN_KEY]),
		.error = nulls[RUN_ERROR] ? NULL : TextDatumGetCString(values[RUN_ERROR]),
		.input = values[RUN_INPUT],
		.results = values[RUN_RESULTS],
		.mailbox = nulls[RUN_MAILBOX] ? 0 : values[RUN_MAILBOX],
		.headers = nulls[RUN_HEADERS] ? 0 : values[RUN_HEADERS],
		.plan = nulls[RUN_PLAN] ? 0 : values[RUN_PLAN],
		.stored = stored,
	};
	if (!nulls[RUN_PARENT_ID])
	{
		run->depth = DatumGetInt32(values[RUN_DEPTH]);
		run->parent = (AttemptId){
			*DatumGetUUIDP(values[RUN_PARENT_ID]), DatumGetInt32(values[RUN_PARENT_STEP]),
			DatumGetInt32(values[RUN_PARENT_OP]), DatumGetInt32(values[RUN_PARENT_ATTEMPT])};
	}
	return run;
}

/* For a look without the lock. */
Run *
run_find_latest(const pg_uuid_t *id)
{
	PushActiveSnapshot(GetLatestSnapshot());

	Run *run = run_find(id, GetActiveSnapshot());

	PopActiveSnapshot();
	return run;
}

Run *
run_lock_and_reread(Run *run)
{
	run_lock(&run->id, true);

	Run *locked = run_find(&run->id, SnapshotSelf);

	return locked ? locked : run;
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

/* For a new run: its own id, or that of the saga that has its name and key already. */
const pg_uuid_t *
run_claim_key(const Run *run)
{
	if (!run->key)
		return &run->id;

	const pg_uuid_t *first = DatumGetUUIDP(OidFunctionCall4(
		catalog_function("claim_saga_key"),
		CStringGetTextDatum(run->plan ? "" : run->definition->name), CStringGetTextDatum(run->key),
		UUIDPGetDatum(&run->id), digest_of(DatumGetJsonbP(run->input))));

	return uuids_equal(first, &run->id) ? &run->id : first;
}

/* InvalidOid if there is no such saga. */
Oid
run_owner(const pg_uuid_t *id)
{
	ScanKeyData key = key_equal(1, F_UUID_EQ, UUIDPGetDatum(id));
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Datum values[RUN_COLUMNS];
	bool nulls[RUN_COLUMNS];
	bool found = table_find_row(catalog()->saga_runs, "saga_runs_pkey", latest, &key, 1, values,
								nulls, lengthof(values));

	UnregisterSnapshot(latest);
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

/* A saga that is still due keeps its place in the queue, which also spares the indexes. */
static TimestampTz
next_wake_at(const Run *run, TimestampTz now)
{
	TimestampTz wake_at = machine_wake_at(run->definition, &run->progression);

	return wake_at > now ? wake_at : Min(run->wake_at, now);
}

void
run_save(Run *run, TimestampTz now)
{
	TimestampTz wake_at = next_wake_at(run, now);

	if (!run->changed && wake_at == run->wake_at)
		return;

	const Progression *progression = &run->progression;
	bool nested = run->depth > 0;
	NullableDatum columns[RUN_COLUMNS] = {
		[RUN_ID] = argument(UUIDPGetDatum(&run->id)),
		[RUN_STARTED_AT] = argument(TimestampTzGetDatum(run->started_at)),
		[RUN_ENDED_AT] = {TimestampTzGetDatum(Min(run->ended_at, now)),
						  !saga_has_ended(progression->state)},
		[RUN_WAKE_AT] = {TimestampTzGetDatum(wake_at), wake_at == NEVER},
		[RUN_DEADLINE] = {TimestampTzGetDatum(progression->deadline),
						  progression->deadline == NEVER},
		[RUN_DEFINITION_ID] = {Int32GetDatum(run->definition->id), run->plan != 0},
		[RUN_OWNER] = argument(ObjectIdGetDatum(run->owner)),
		[RUN_ENTRY_COUNT] = argument(Int32GetDatum(run->entry_count)),
		[RUN_ABORT_WANTED] = argument(BoolGetDatum(progression->abort_wanted)),
		[RUN_NEEDS_PERSON] = argument(BoolGetDatum(saga_needs_person(progression->state))),
		[RUN_STATE] = argument_text(saga_state_names[progression->state]),
		[RUN_CURRENT_STEP] = argument_text(run_current_steps(run)),
		[RUN_KEY] = argument_text(run->key),
		[RUN_STEPS] = argument(encode_steps(run)),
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
	};

	table_write_row(catalog()->saga_runs, run->stored ? &run->stored->t_self : NULL, columns,
					RUN_COLUMNS);
	CommandCounterIncrement();
	run->wake_at = wake_at;
}

void
run_log(Run *run, int step, Op op, int attempt, const char *outcome, const char *detail)
{
	bool of_step = step != NO_STEP;
	NullableDatum columns[] = {
		argument(UUIDPGetDatum(&run->id)),
		argument(TimestampTzGetDatum(GetCurrentTimestamp())),
		argument(Int32GetDatum(++run->entry_count)),
		{Int32GetDatum(attempt), attempt == 0},
		argument_text(of_step ? run->definition->steps[step].name : NULL),
		argument_text(of_step ? op_names[op] : NULL),
		argument_text(outcome),
		argument_text(detail),
	};

	table_write_row(catalog()->saga_entries, NULL, columns, lengthof(columns));
	run->changed = true;
}
