#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "drivers/postgres/call_traits.h"
#include "log/enqueue.h"
#include "log/fetch.h"
#include "saga/family.h"
#include "saga/for_each.h"
#include "saga/item_store.h"
#include "saga/mailbox.h"
#include "saga/perform.h"
#include "saga/step_argument.h"
#include "saga/step_codec.h"
#include "saga/target.h"
#include "saga/templates.h"
#include "shared/registry.h"
#include "storage/catalog.h"
#include "undo/undo.h"
#include "util/fault.h"
#include "util/ids.h"
#include "util/json.h"
#include "util/text.h"
#include "roles/user_function.h"

#define MAX_DEPTH 16

/* A call is always answered, unless its sink is dropped.  This is how often that is looked for. */
#define SHORTEST_SINK_CHECK SECONDS(5)
#define LONGEST_SINK_CHECK SECONDS(3600)

/* All that is known about the attempt being made. */
typedef struct Attempt
{
	Run *run;
	AttemptId id;
	const Step *step;
	const Target *target;
	TimestampTz now;
	Rendering rendering; /* zeroes unless the target has templates */
} Attempt;

AttemptId
command_attempt(const Run *run, Command command)
{
	return (AttemptId){run->id, command.step, command.op, command.attempt,
					   machine_find_task(&run->progression, command.step)->polls};
}

bool
command_runs_user_code(const Run *run, Command command)
{
	return target_runs_here(&step_of(run->definition, command.step)->targets[command.op]);
}

/* NULL once an item has been put away. */
static StepState *
state_of(const Attempt *attempt)
{
	return machine_find_task(&attempt->run->progression, attempt->id.step);
}

static Jsonb *
make_context(const Attempt *attempt)
{
	return step_argument_now(attempt->run, &attempt->id, READS_ALL);
}

static Jsonb *
make_body(const Attempt *attempt, int reads)
{
	return step_argument_as_at_first(attempt->run, &attempt->id, reads);
}

static Jsonb *
payload_of(const Attempt *attempt)
{
	return attempt->rendering.data ? attempt->rendering.data : make_body(attempt, READS_ALL);
}

/* The saga's deadline, if it can still cut this attempt short. */
static TimestampTz
deadline_of(const Attempt *attempt)
{
	const Run *run = attempt->run;

	return machine_deadline_applies(run->definition, &run->progression) ? run->progression.deadline
																		: NEVER;
}

static void
begin(const Attempt *attempt, Duration timeout)
{
	coordinator_begin_attempt(attempt->run, &attempt->id,
							  timeout > 0 ? attempt->now + timeout : NEVER);
}

static void
end(const Attempt *attempt, EventKind kind, const char *detail)
{
	coordinator_end_attempt(attempt->run, &attempt->id, &(Ending){kind, .detail = detail});
}

static Duration
timeout_or_default(const Attempt *attempt)
{
	return attempt->target->policy.timeout > 0 ? attempt->target->policy.timeout
											   : default_policy.timeout;
}

static Duration
time_allowed(const Attempt *attempt)
{
	return Min(timeout_or_default(attempt), deadline_of(attempt) - attempt->now);
}

static bool
is_kept_off_locks(const Attempt *attempt)
{
	return attempt->step->kept_off_locks &&
		   !machine_only_goes_forward(attempt->run->definition, &attempt->run->progression);
}

/* Sets whether the function has called ours on its own saga. */
static Jsonb *
call_function(const Attempt *attempt, bool *reentered)
{
	Jsonb *volatile result = NULL;

	run_enter_function(attempt->run);
	PG_TRY();
	{
		result =
			user_function_call(attempt->target->name, make_context(attempt), time_allowed(attempt));
	}
	PG_FINALLY();
	{
		*reentered = run_leave_function();
	}
	PG_END_TRY();
	return result;
}

/* What the function has said to its own saga counts as said while its attempt was under way. */
static void
run_function(const Attempt *attempt)
{
	bool reentered;
	ListCell *cell;

	if (attempt->step->targets[OP_COMPENSATION].kind == TARGET_UNDO)
		undo_join(&attempt->id.saga, attempt->step->name);
	if (!is_kept_off_locks(attempt))
		undo_act_for(&attempt->id.saga);

	Jsonb *result = call_function(attempt, &reentered);
	List *mail = reentered ? mail_take(&attempt->id.saga) : NIL;

	if (reentered)
		run_reread(attempt->run);
	if (attempt->id.op == OP_ACTION)
		coordinator_check_result(attempt->run, result);
	begin(attempt, 0);
	foreach(cell, mail)
		coordinator_deliver(attempt->run, lfirst(cell));
	coordinator_end_attempt(attempt->run, &attempt->id,
							&(Ending){EVENT_SUCCEEDED, .result = result});
}

static void
end_undo(void *arg)
{
	const Attempt *attempt = arg;

	if (attempt->id.op == OP_CONFIRM)
		undo_commit(&attempt->id.saga);
	else
		undo_rollback(&attempt->id.saga, step_undo_branch(attempt->step));
}

static void
release_half_message(const Attempt *attempt)
{
	Jsonb *message = DatumGetJsonbP(attempt->run->input);

	enqueue_with_id(&attempt->id.saga, json_scalar_text(json_member(message, "topic")),
					attempt->run->key, run_headers(attempt->run),
					JsonbValueToJsonb(json_member(message, "payload")));
}

static void
succeed(const Attempt *attempt)
{
	begin(attempt, 0);
	end(attempt, EVENT_SUCCEEDED, NULL);
}

/*
 * When the attempt's request or job is to be withdrawn; NEVER for most steps, which wait for a sink
 * that is down or paused.  But a step that the saga can do without waits only for its time-out, and
 * a step that polls until it gives up.
 */
static TimestampTz
stops_waiting_at(const Attempt *attempt)
{
	StepState state = *state_of(attempt);

	if (state.phase != STEP_ACTING)
		return NEVER;
	if (attempt->step->continues && !state.awaits_worker)
		return attempt->now;
	if (state.polling_since == 0)
		state.polling_since = attempt->now;
	return step_gives_up_at(attempt->step, &state);
}

/* The time is the same for steps in quick succession, which spares the indexes. */
static void
begin_watching_sink(const Attempt *attempt)
{
	Duration age = attempt->now - attempt->run->started_at;
	Duration next_age = SHORTEST_SINK_CHECK;

	while (next_age <= age)
		next_age *= 2;

	Duration wait = Min(next_age - age, LONGEST_SINK_CHECK);
	TimestampTz limit = stops_waiting_at(attempt);

	/* Even the last attempt has its time-out in which to be sent. */
	begin(attempt, limit > attempt->now + wait
					   ? wait
					   : Max(limit - attempt->now, timeout_or_default(attempt)));
}

static bool
shares_sink(const Attempt *attempt, Op op)
{
	const Target *other = &attempt->step->targets[op];

	return other->kind == TARGET_SINK && strcmp(other->name, attempt->target->name) == 0;
}

/* For the rationing of prepared transactions: see drivers/postgres/slots.h. */
static int
two_phase_traits(const Attempt *attempt)
{
	const Run *run = attempt->run;
	int traits = CALL_TWO_PHASE;

	if (machine_has_branch(run->definition, &run->progression))
		traits |= CALL_HAS_BRANCH | CALL_HOLDS_LOCKS;
	for (int i = 0; i < run->definition->step_count; i++)
		if (i != attempt->id.step && run->definition->steps[i].style == STYLE_TWO_PHASE &&
			run->progression.steps[i].phase <= STEP_ACTING)
			traits += CALL_BRANCH_TO_COME;
	return traits;
}

static int
traits_of(const Attempt *attempt)
{
	const Definition *definition = attempt->run->definition;
	StepStyle style = attempt->step->style;
	bool tcc = style == STYLE_PLAIN && attempt->step->targets[OP_CONFIRM].kind != TARGET_NONE;

	if (definition->kind == DEFINES_HALF_MESSAGE)
		return CALL_CHECK_BACK;
	return (shares_sink(attempt, OP_ACTION) ? CALL_SHARES_SINK : 0) | (tcc ? CALL_HAS_CONFIRM : 0) |
		   (style == STYLE_UNDO && shares_sink(attempt, OP_COMPENSATION) ? CALL_UNDO : 0) |
		   (style == STYLE_TWO_PHASE ? two_phase_traits(attempt) : 0) |
		   (machine_holds_locks(definition, &attempt->run->progression) ? CALL_HOLDS_LOCKS : 0) |
		   (is_kept_off_locks(attempt) ? CALL_OFF_LOCKS : 0) |
		   (definition->kind == DEFINES_TRANSACTION ? CALL_OF_BRANCH : 0);
}

static pg_uuid_t
enqueue_rendered(const Attempt *attempt, int32 sink_id, Call call)
{
	const RenderedRequest *request = &attempt->rendering.request;
	Jsonb *headers = templates_merge_headers(run_headers(attempt->run), request);

	call.path = request->path;
	call.method = attempt->target->templates->request->method;
	call.traits |= (request->body == BODY_NONE ? CALL_NO_BODY : 0) |
				   (templates_read_answer(attempt->target) ? CALL_READS_ANSWER : 0);
	if (request->body == BODY_DEFAULT)
		return calls_enqueue(sink_id, &call, headers, payload_of(attempt), deadline_of(attempt));
	return calls_enqueue_text(sink_id, &call, headers, request->bytes ? request->bytes : "",
							  request->body == BODY_JSON, deadline_of(attempt));
}

/* See jobs.h. */
static void
offer_job(const Attempt *attempt, int32 sink_id)
{
	Duration timeout = attempt->target->job_timeout;
	TimestampTz expires_at =
		Min(deadline_of(attempt), timeout > 0 ? attempt->now + timeout : NEVER);
	Jsonb *payload = attempt->rendering.data ? attempt->rendering.data : make_context(attempt);
	StepState *state = state_of(attempt);

	state->message = calls_enqueue(sink_id, &(Call){attempt->id, .timeout = timeout},
								   run_headers(attempt->run), payload, expires_at);
	state->awaits_worker = true;
	if (timeout > 0)
		begin(attempt, timeout);
	else
		begin_watching_sink(attempt);
}

static void
send_request(const Attempt *attempt, int32 sink_id)
{
	const Target *target = attempt->target;
	Call call = {attempt->id, traits_of(attempt), target->path ? target->path : target->function,
				 target->policy.timeout};
	bool to_function = target->function || target->implied;

	if (target->templates)
		state_of(attempt)->message = enqueue_rendered(attempt, sink_id, call);
	else
		state_of(attempt)->message =
			calls_enqueue(sink_id, &call, run_headers(attempt->run),
						  to_function ? make_context(attempt) : make_body(attempt, READS_ALL),
						  deadline_of(attempt));
	begin_watching_sink(attempt);
}

static void
call_sink(const Attempt *attempt)
{
	NamedSink sink = target_require_sink(attempt->target, attempt->target->name);

	state_of(attempt)->sink_id = sink.id;
	if (sink_is_of(sink, &pull_driver))
		offer_job(attempt, sink.id);
	else
		send_request(attempt, sink.id);
	FAULT_POINT("call_enqueued %s", op_names[attempt->id.op]);
}

/*
 * All messages of a step share a key, which keeps a compensation behind its action.  Events take
 * the saga's, so that they arrive in order.  Work that is replied to must wait for no other step.
 */
static const char *
message_key(const Attempt *attempt)
{
	const Target *action = &attempt->step->targets[OP_ACTION];

	if (attempt->rendering.key)
		return attempt->rendering.key;
	if ((action->kind == TARGET_PUBLISH ? action : attempt->target)->await_reply)
		return call_task_key(&attempt->id);
	return attempt->run->key ? attempt->run->key : uuid_text(&attempt->id.saga);
}

static void
publish(const Attempt *attempt)
{
	enqueue_own(attempt->target->name, message_key(attempt),
				call_add_attempt_headers(run_headers(attempt->run), &attempt->id),
				payload_of(attempt), NEVER);
	succeed(attempt);
}

/* The message is of no use once its attempt is over, as it is at once if the reply came early. */
static void
publish_and_await(const Attempt *attempt)
{
	StepState *state = state_of(attempt);

	state->message = (pg_uuid_t){{0}};
	begin(attempt, timeout_or_default(attempt));
	coordinator_take_early_reply(attempt->run, &attempt->id);
	state = state_of(attempt);
	if (state && state->outstanding)
		state->message =
			enqueue_awaited(attempt->target->name, message_key(attempt),
							call_add_attempt_headers(run_headers(attempt->run), &attempt->id),
							payload_of(attempt), state->due_at);
}

/* Children of items would all be alike if they had their parent's. */
static Jsonb *
default_input(const Attempt *attempt)
{
	if (task_item(attempt->id.step) != NO_ITEM)
		return item_store_item(attempt->run->progression.store, attempt->id.step);
	return JsonbValueToJsonb(
		json_member(step_argument_now(attempt->run, &attempt->id, READS_INPUT), "input"));
}

static void
start_child(const Attempt *attempt)
{
	Run *run = attempt->run;

	if (run->depth == MAX_DEPTH)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("sagas are nested more than %d deep", MAX_DEPTH));

	Jsonb *input = attempt->rendering.data ? attempt->rendering.data : default_input(attempt);
	Run *child =
		coordinator_create(definitions_latest(attempt->target->name), JsonbPGetDatum(input), NULL);

	child->headers = PointerGetDatum(run->headers ? DatumGetJsonbPCopy(run->headers) : NULL);
	child->depth = run->depth + 1;
	child->parent = attempt->id;
	coordinator_launch(child);
	mailbox_keep_child(run, attempt->id.step, &child->id);
	begin(attempt, attempt->target->policy.timeout);
}

/*
 * The attempt ends with nothing sent.  Another would have the same argument, so
 * there is none.  It is no refusal of an action that may have acted, as it tells nothing about
 * that.
 */
static void
give_up_on_data(const Attempt *attempt, const char *problem, const char *consequence,
				const char *kind)
{
	bool refuses = attempt->id.op == OP_ACTION && !state_of(attempt)->maybe_acted;

	begin(attempt, 0);
	coordinator_end_attempt(
		attempt->run, &attempt->id,
		&(Ending){refuses ? EVENT_REFUSED : EVENT_FAILED,
				  .detail = psprintf("%s: %s", consequence, text_clip(problem, MAX_DETAIL_SIZE)),
				  .error_kind = kind, .permanent = true});
}

static bool
render_templates(Attempt *attempt)
{
	const char *problem =
		templates_render(attempt->target, make_body(attempt, attempt->target->templates->reads),
						 &attempt->rendering);

	if (problem)
		give_up_on_data(attempt, problem, "nothing was sent", "a template could not be rendered");
	return !problem;
}

typedef struct Listing
{
	const Step *step;
	Jsonb *argument;
	Jsonb *items;
} Listing;

static void
find_items(void *arg)
{
	Listing *listing = arg;

	listing->items = for_each_find_items(listing->step, listing->argument);
}

static void
list_items(const Attempt *attempt)
{
	Listing listing = {attempt->step, step_argument_now(attempt->run, &attempt->id,
														attempt->step->for_each_reads)};
	const char *problem = template_try(find_items, &listing);

	if (problem)
		give_up_on_data(attempt, problem, "no item was run", "the items could not be listed");
	else
		coordinator_take_list(attempt->run, attempt->id.step, listing.items);
}

static void
start(Attempt *attempt)
{
	if (attempt->target->templates && !render_templates(attempt))
		return;
	switch (attempt->target->kind)
	{
		case TARGET_SQL:
			run_function(attempt);
			break;
		case TARGET_SINK:
			call_sink(attempt);
			break;
		case TARGET_PUBLISH:
			if (attempt->target->await_reply)
				publish_and_await(attempt);
			else
				publish(attempt);
			break;
		case TARGET_SIGNAL:
			begin(attempt, attempt->target->policy.timeout);
			coordinator_take_early_reply(attempt->run, &attempt->id);
			break;
		case TARGET_SLEEP:
			begin(attempt, attempt->target->sleep);
			break;
		case TARGET_UNDO:
			user_code_run(end_undo, attempt, time_allowed(attempt));
			succeed(attempt);
			break;
		case TARGET_RELEASE:
			release_half_message(attempt);
			succeed(attempt);
			break;
		default:
			start_child(attempt);
	}
}

/* It leaves the log only once it is parked or answered, so the second look must be the later. */
static bool
call_is_stored(const StepState *state)
{
	Row row;

	/* The check can fall due within the transaction that has enqueued the call. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());

	bool found = fetch_one_logged(&state->message, &row);

	PopActiveSnapshot();
	PushActiveSnapshot(GetLatestSnapshot());
	found = found || fetch_parked(&state->message, state->sink_id, &row);
	PopActiveSnapshot();
	return found;
}

/* A call that is gone may just have been answered, so the news goes by mail, behind that answer. */
static void
watch_sink(const Attempt *attempt)
{
	const StepState *state = state_of(attempt);

	if (sink_look_up(attempt->target->name, GetActiveSnapshot()).id != state->sink_id)
	{
		end(attempt, EVENT_UNKNOWN, "the sink was dropped");
		return;
	}
	if (step_has_message(state) && !call_is_stored(state))
		mail_send(&(Mail){attempt->id, {EVENT_UNKNOWN}, .news = NEWS_OF_LOSS, state->message},
				  attempt->run->owner);
	begin_watching_sink(attempt);
}

/* Only the dispatcher can end the attempt, since a worker may be about to commit its reply. */
static void
withdraw_if_timed_out(const Attempt *attempt)
{
	StepState *state = state_of(attempt);

	if (state->awaits_worker && attempt->target->job_timeout > 0)
		state->awaits_worker = false;
	else if (stops_waiting_at(attempt) > attempt->now)
		return;
	coordinator_withdraw_message(state);
}

static void
give_up_on_reply(const Attempt *attempt)
{
	Ending ending = {EVENT_UNKNOWN, .detail = "timed out waiting for a reply"};
	Ending failure;

	if (mailbox_failure(attempt->run, attempt->id.step, &failure))
	{
		failure.detail = psprintf("%s; %s", ending.detail, failure.detail);
		failure.error_kind = psprintf("%s; %s", ending.detail, failure.error_kind);
		ending = failure;
	}
	coordinator_end_attempt(attempt->run, &attempt->id, &ending);
}

static void
handle_time_out(const Attempt *attempt)
{
	Run *run = attempt->run;

	switch (attempt->target->kind)
	{
		case TARGET_SINK:
			withdraw_if_timed_out(attempt);
			watch_sink(attempt);
			break;
		case TARGET_PUBLISH:
			give_up_on_reply(attempt);
			break;
		case TARGET_SIGNAL:
			end(attempt, EVENT_FAILED, "timed out waiting for the signal");
			break;
		case TARGET_SLEEP:
			end(attempt, EVENT_SUCCEEDED, NULL);
			break;
		default:
			/* The child says how it ended. */
			family_cancel_child(run, attempt->id.step, "its parent's step timed out");
			begin(attempt, 0);
	}
}

void
perform(Run *run, Command command)
{
	const Step *step = step_of(run->definition, command.step);
	Attempt attempt = {run, command_attempt(run, command), step, &step->targets[command.op],
					   GetCurrentTimestamp()};
	bool begins_step = command.op == OP_ACTION && task_item(command.step) == NO_ITEM;

	if (command.kind == COMMAND_TIME_OUT)
		handle_time_out(&attempt);
	else if (command.kind == COMMAND_WITHDRAW)
		coordinator_begin_withdrawal(run, command.step);
	else if (begins_step && step->when && !state_of(&attempt)->maybe_acted &&
			 !template_condition_holds("when", step->when,
									   step_argument_now(run, &attempt.id, step->when_reads)))
		coordinator_skip(run, command.step);
	else if (begins_step && step->for_each)
		list_items(&attempt);
	else
		start(&attempt);
}

/*
 * A call is only a message, so the transaction that starts or decides a saga can enqueue it and
 * spare an executor the visit.  Not without a dispatcher, whose first calls all count as possibly
 * repeated.  Nothing that could fail is tried, as that would fail the caller.
 */
static bool
can_be_done_by_session(const Step *step, Op op)
{
	const Target *target = &step->targets[op];

	if (target->kind != TARGET_SINK)
		return target->kind == TARGET_RELEASE;
	registry_attach();
	return !(step->when && op == OP_ACTION) && !step->for_each &&
		   registry_status().log.extension == catalog()->extension &&
		   !target_objection(target, sink_look_up(target->name, GetActiveSnapshot()));
}

/* Saves the run too, and leaves the rest to executors. */
void
perform_in_session(Run *run, TimestampTz now)
{
	for (;;)
	{
		Command command = machine_next(run->definition, &run->progression, now);

		if (command.kind != COMMAND_START ||
			!can_be_done_by_session(step_of(run->definition, command.step), command.op))
			break;
		perform(run, command);
	}
	coordinator_launch(run);
	FAULT_POINT("saga_launched");
}
