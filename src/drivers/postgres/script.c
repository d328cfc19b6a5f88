#include "postgres.h"

#include "common/hashfn.h"

#include "drivers/postgres/call_traits.h"
#include "drivers/postgres/script.h"
#include "util/ids.h"

/* A batch that waits for a lock fails, and its messages are then sent singly. */
#define BATCH_LOCK_TIMEOUT MILLISECONDS(100)

/* No server can see a deadlock that runs through two of them, so this is what ends it. */
#define TWO_PHASE_LOCK_TIMEOUT SECONDS(5)

#define NO_SUCH_PREPARED_TRANSACTION "42704"
#define UNIQUE_VIOLATION "23505"

static void
add(Script *script, ScriptStatement statement)
{
	Assert(script->length < MAX_SCRIPT_LENGTH);
	script->statements[script->length++] = statement;
}

static char *
milliseconds(Duration duration)
{
	return psprintf("%d", (int) Min(duration / 1000, PG_INT32_MAX));
}

/* The commit is made synchronous, since one that is lost is no delivery.  The call may be NULL. */
static void
begin(Script *script, Duration lock_timeout, const Call *call)
{
	bool acts_for_saga = call && !(call->traits & CALL_OFF_LOCKS);

	add(script, (ScriptStatement){"BEGIN"});
	add(script, (ScriptStatement){"SELECT set_config('statement_timeout', $1, true),"
								  " set_config('lock_timeout', $2, true),"
								  " set_config('saga_outbox.acting_for', $3, true),"
								  " CASE current_setting('synchronous_commit') WHEN 'off'"
								  " THEN set_config('synchronous_commit', 'on', true) END",
								  {milliseconds(script->timeout), milliseconds(lock_timeout),
								   acts_for_saga ? uuid_text(&call->attempt.saga) : ""}});
}

/* As the text of an array. */
static char *
ids_of(const Request *first)
{
	StringInfo ids = makeStringInfo();

	for (const Request *each = first; each; each = each->next)
	{
		appendStringInfoChar(ids, each == first ? '{' : ',');
		appendStringInfoString(ids, uuid_text(&each->message->id));
	}
	appendStringInfoChar(ids, '}');
	return ids->data;
}

static char *
envelopes_of(const Request *first)
{
	StringInfo envelopes = makeStringInfo();

	for (const Request *each = first; each; each = each->next)
	{
		appendStringInfoChar(envelopes, each == first ? '[' : ',');
		message_write_envelope(each->message, ENVELOPE_WHOLE, NULL, envelopes);
	}
	appendStringInfoChar(envelopes, ']');
	return envelopes->data;
}

/* The ordinality needs no sort, and a volatile function in the select list would be called after
 * one. */
static char *
call_for_each(const ScriptNames *names, const char *condition)
{
	return psprintf("SELECT count(r) FROM (SELECT %s(e) IS NULL"
					" FROM jsonb_array_elements($1) WITH ORDINALITY m (e, n) %s ORDER BY n) c (r)",
					names->function, condition);
}

/* ON CONFLICT nearly doubles the cost of a receipt, so only a repeat has it. */
static void
deliver(Script *script, const Request *first, const ScriptNames *names)
{
	begin(script, first->next ? BATCH_LOCK_TIMEOUT : 0, NULL);
	if (script->for_repeat)
		add(script,
			(ScriptStatement){
				psprintf(
					"WITH fresh AS (INSERT INTO %s (id, sink) SELECT unnest($2::uuid[]), $3"
					" ON CONFLICT DO NOTHING RETURNING id) %s",
					names->receipts,
					call_for_each(names, "WHERE ((e ->> 'id')::uuid IN (TABLE fresh)) IS TRUE")),
				{envelopes_of(first), ids_of(first), names->sink}});
	else
	{
		add(script,
			(ScriptStatement){psprintf("INSERT INTO %s (id, sink) SELECT unnest($1::uuid[]), $2",
									   names->receipts),
							  {ids_of(first), names->sink},
							  .if_repeated = UNIQUE_VIOLATION});
		add(script, (ScriptStatement){call_for_each(names, ""), {envelopes_of(first)}});
	}
	add(script, (ScriptStatement){"COMMIT"});
}

/* The saga's id with the task, op and poll mixed into its random end, so it still sorts by time. */
static char *
receipt_id(AttemptId attempt, Op op)
{
	int poll = op == OP_ACTION ? attempt.poll : 0;
	int item = task_item(attempt.step);
	uint64 mix = poll > 0 || item != NO_ITEM ? hash_bytes_uint32_extended(poll, item + 1) : 0;

	for (int i = 1; i < (int) sizeof(mix); i++, mix >>= BITS_PER_BYTE)
		attempt.saga.data[UUID_LEN - i] ^= (uint8) mix;
	attempt.saga.data[UUID_LEN - 1] ^= task_step(attempt.step);
	attempt.saga.data[UUID_LEN - 2] ^= op;
	return uuid_text(&attempt.saga);
}

/*
 * A compensation that finds no action takes both receipts, so neither function will ever run. After
 * a poll there is something to undo, so it only keeps out the next poll.
 */
static void
bar_missing_action(Script *script, const Call *call, const ScriptNames *names)
{
	add(script,
		(ScriptStatement){
			psprintf("WITH missing AS (INSERT INTO %s (id, sink, result)"
					 "  VALUES ($2, $1, 'null') ON CONFLICT DO NOTHING RETURNING sink)"
					 " INSERT INTO %s (id, sink, result) SELECT $3, sink, 'null' FROM missing%s",
					 names->receipts, names->receipts,
					 call->attempt.poll > 0 ? " WHERE false" : ""),
			{names->sink, receipt_id(call->attempt, OP_ACTION),
			 receipt_id(call->attempt, OP_COMPENSATION)}});
}

static char *
result_of(const char *function, int argument)
{
	return psprintf("(SELECT CASE WHEN pg_typeof(r) <> 'void'::regtype THEN to_jsonb(r) END"
					" FROM (SELECT %s($%d::jsonb) OFFSET 0) f (r))",
					function, argument);
}

/*
 * A repeat gets the first result, and must not update the receipt: if it met another repeat there,
 * the recheck of the row would evaluate every subquery, and so call the function.
 */
static void
call_once(Script *script, const Call *call, const char *context, const ScriptNames *names)
{
	const char *id = receipt_id(call->attempt, call->attempt.op);

	add(script, (ScriptStatement){
					psprintf("INSERT INTO %s (id, sink) VALUES ($2, $1) ON CONFLICT DO NOTHING",
							 names->receipts),
					{names->sink, id}});
	add(script, (ScriptStatement){
					psprintf("WITH ran AS (UPDATE %s SET result = coalesce(%s, 'null')"
							 " WHERE id = $2 AND sink = $1 AND result IS NULL RETURNING result)"
							 " TABLE ran UNION ALL SELECT result FROM %s"
							 " WHERE id = $2 AND sink = $1 AND result IS NOT NULL",
							 names->receipts, result_of(call->path, 3), names->receipts),
					{names->sink, id, context},
					.gives_answer = true});
}

static char *
two_phase_command(const char *command, const AttemptId *attempt)
{
	return psprintf("%s '" BRANCH_NAME_PREFIX "%s_%d'", command, uuid_text(&attempt->saga),
					attempt->step + 1);
}

/*
 * The receipt is prepared with the work.  A repeat waits for it, gives up, and has the saga rolled
 * back; a late one finds the rollback's receipt and fails.  So a step is prepared at most once.
 */
static void
prepare(Script *script, const Call *call, const char *context, const ScriptNames *names)
{
	script->lock_wait_refuses = true;
	begin(script, Min(TWO_PHASE_LOCK_TIMEOUT, script->timeout / 2 + 1000), call);
	add(script, (ScriptStatement){psprintf("INSERT INTO %s (id, sink) VALUES ($2, $1) RETURNING %s",
										   names->receipts, result_of(call->path, 3)),
								  {names->sink, receipt_id(call->attempt, OP_ACTION), context},
								  .gives_answer = true});
	add(script, (ScriptStatement){two_phase_command("PREPARE TRANSACTION", &call->attempt),
								  .prepares = true});
}

/* If it is not there, only the receipt tells whether it has been committed or rolled back. */
static void
commit_prepared(Script *script, const Call *call, const ScriptNames *names)
{
	const char *command = two_phase_command("COMMIT PREPARED", &call->attempt);

	if (!script->for_repeat)
	{
		add(script, (ScriptStatement){command, .if_repeated = NO_SUCH_PREPARED_TRANSACTION});
		return;
	}
	add(script, (ScriptStatement){command, .stands_alone = true, NO_SUCH_PREPARED_TRANSACTION});
	add(script,
		(ScriptStatement){psprintf("SELECT FROM %s WHERE id = $2 AND sink = $1", names->receipts),
						  {names->sink, receipt_id(call->attempt, OP_ACTION)},
						  .if_empty = "the prepared transaction is gone, and was not committed"});
}

/* An action that is still running holds the receipt, so this fails until it can be rolled back. */
static void
rollback_prepared(Script *script, const Call *call, const ScriptNames *names)
{
	const char *id = receipt_id(call->attempt, OP_ACTION);

	add(script, (ScriptStatement){two_phase_command("ROLLBACK PREPARED", &call->attempt),
								  .stands_alone = true, NO_SUCH_PREPARED_TRANSACTION});
	begin(script, BATCH_LOCK_TIMEOUT, NULL);
	add(script,
		(ScriptStatement){psprintf("INSERT INTO %s AS r (id, sink, result) VALUES ($2, $1, 'null')"
								   " ON CONFLICT (id, sink) DO UPDATE SET result = r.result"
								   " WHERE r.result IS NOT NULL RETURNING 1",
								   names->receipts),
						  {names->sink, id},
						  .if_empty = "someone else has committed the prepared transaction"});
	add(script, (ScriptStatement){"COMMIT"});
}

/* An action that went elsewhere has joined by hand, so its images may not have the step's name. */
static void
add_undo(Script *script, const Call *call, const char *context)
{
	static const char *const calls[] = {
		[OP_ACTION] = "SELECT undo_join((c ->> 'saga_id')::uuid, c ->> 'step')",
		[OP_COMPENSATION] = "SELECT undo_rollback((c ->> 'saga_id')::uuid, c ->> 'step')",
		[OP_CONFIRM] = "SELECT undo_commit((c ->> 'saga_id')::uuid)",
	};
	const char *sql = call->attempt.op == OP_COMPENSATION && !(call->traits & CALL_SHARES_SINK)
						  ? "SELECT undo_rollback((c ->> 'saga_id')::uuid)"
						  : calls[call->attempt.op];

	/* Items can change one row in any order, so they are one branch, and are undone together. */
	if (task_item(call->attempt.step) != NO_ITEM)
		sql = "SELECT undo_join((c ->> 'saga_id')::uuid, substring(c ->> 'step' FROM '^(.*)[[]'))";

	add(script, (ScriptStatement){psprintf("%s FROM CAST($1 AS jsonb) c", sql), {context}});
}

static void
perform_in_one_phase(Script *script, const Call *call, const char *context,
					 const ScriptNames *names)
{
	begin(script, 0, call);
	if (call->traits & CALL_UNDO)
		add_undo(script, call, context);
	else if (call->attempt.op == OP_COMPENSATION && (call->traits & CALL_SHARES_SINK))
		bar_missing_action(script, call, names);
	if (call->traits & CALL_CHECK_BACK)
		add(script, (ScriptStatement){psprintf("SELECT %s", result_of(call->path, 1)),
									  {context},
									  .gives_answer = true});
	else if (call->path)
		call_once(script, call, context, names);
	add(script, (ScriptStatement){"COMMIT"});
}

static void
perform(Script *script, const Message *message, const ScriptNames *names)
{
	Call call = call_from_message(message);
	const char *context = pnstrdup(message->body, message->body_size);

	if (call.timeout > 0)
		script->timeout = call.timeout;
	if (!(call.traits & CALL_TWO_PHASE))
		perform_in_one_phase(script, &call, context, names);
	else if (call.attempt.op == OP_ACTION)
		prepare(script, &call, context, names);
	else if (call.attempt.op == OP_CONFIRM)
		commit_prepared(script, &call, names);
	else
		rollback_prepared(script, &call, names);
}

Script
script_for(const Request *request, const ScriptNames *names, Duration timeout, bool for_repeat)
{
	Script script = {.timeout = timeout, .for_repeat = for_repeat};

	if (request->kind == REQUEST_CALL)
		perform(&script, request->message, names);
	else if (names->function)
		deliver(&script, request, names);
	else
		script.refusal = "the sink has no \"function\" to give messages to";
	return script;
}
