/*
 * The HTTP sink: one request per message or per batch, one per call, and one GET per question.
 *
 * Each request in flight has an Exchange, which goes through these states:
 *
 *              submit                    the answer comes, or the sink is closed
 *     IDLE ────────────────► SENDING ───────────────────────────────────────────► IDLE
 *       │                     ▲   │
 *       │ submit,       token │   │ 401 to a token that was not just fetched
 *       │ no token      comes │   ▼
 *       └──────────────► AWAITING_TOKEN ── no token comes, or the sink is closed ─► IDLE
 *
 * An idle exchange keeps its libcurl handle, so that the sink's next request need not set the
 * options again.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "drivers/call.h"
#include "drivers/http/answer.h"
#include "drivers/http/dtm.h"
#include "drivers/http/engine.h"
#include "drivers/http/headers.h"
#include "drivers/http/masking.h"
#include "drivers/http/oauth.h"
#include "drivers/http/sink_request.h"
#include "drivers/http/target.h"
#include "drivers/network.h"
#include "util/arguments.h"
#include "util/ids.h"
#include "util/text.h"

typedef struct HttpSink
{
	const HttpConfig *config;
	HttpTarget target;
	SinkFacts facts;
	MemoryContext context;
	SinkHeaders headers;
	char *username; /* in UTF-8 */
	char *password;
	OAuth *oauth;
	slist_head awaiting_token;
	List *secrets;  /* see masking.h */
	List *requests; /* see sink_request.h */
} HttpSink;

typedef enum ExchangeState
{
	EXCHANGE_IDLE,
	EXCHANGE_AWAITING_TOKEN,
	EXCHANGE_SENDING,
} ExchangeState;

/* One request and its answer.  Afterwards it is reused, by any sink. */
typedef struct Exchange
{
	HttpTransfer transfer;
	ExchangeState state;
	slist_node node;  /* in the list of those that are idle, or that await a token */
	HttpSink *sink;   /* whose options the handle has; NULL for none */
	Request *request; /* NULL while it is idle */
	HttpBody body;
	HttpHeaders headers;
	AnswerRule rule;
	const char *problem; /* why it must not be sent, or NULL */
	bool has_own_url;    /* the handle has the URL, method and time-out of its last request */
	uint32 token_generation;
	bool token_is_new;
} Exchange;

static List *all_exchanges;
static slist_head idle_exchanges;

static bool
speaks_dtm(const Exchange *exchange)
{
	return exchange->sink->config->protocol == PROTOCOL_DTM &&
		   exchange->request->kind != REQUEST_QUESTION;
}

static void
release(Exchange *exchange)
{
	Assert(exchange->state != EXCHANGE_IDLE && exchange->transfer.state == TRANSFER_IDLE);
	if (exchange->body.buffer)
		pfree(exchange->body.buffer);
	if (exchange->body.headers)
		pfree(exchange->body.headers);
	exchange->state = EXCHANGE_IDLE;
	exchange->request = NULL;
	slist_push_head(&idle_exchanges, &exchange->node);
	network_request_ended();
}

static void
finish(Exchange *exchange, const Report *report)
{
	Request *request = exchange->request;

	release(exchange);
	request->finish(request, report);
}

static void
start(Exchange *exchange)
{
	HttpSink *sink = exchange->sink;
	const char *authorization = sink->oauth ? oauth_authorization(sink->oauth) : NULL;

	if (sink->oauth && !authorization)
	{
		exchange->state = EXCHANGE_AWAITING_TOKEN;
		exchange->token_is_new = true;
		slist_push_head(&sink->awaiting_token, &exchange->node);
		return;
	}
	if (sink->oauth)
		exchange->token_generation = oauth_generation(sink->oauth);
	curl_easy_setopt(exchange->transfer.handle, CURLOPT_HTTPHEADER,
					 http_headers_build(&exchange->headers, &sink->headers, exchange->request,
										&exchange->body, authorization));
	exchange->state = EXCHANGE_SENDING;
	http_transfer_start(&exchange->transfer);
	if (exchange->problem)
		engine_abort(&exchange->transfer);
}

static void
on_token(void *arg, const char *error)
{
	slist_head waiting = ((HttpSink *) arg)->awaiting_token;

	slist_init(&((HttpSink *) arg)->awaiting_token);
	while (!slist_is_empty(&waiting))
	{
		Exchange *exchange = slist_container(Exchange, node, slist_pop_head_node(&waiting));

		Assert(exchange->state == EXCHANGE_AWAITING_TOKEN);
		if (error)
			finish(exchange, &(Report){OUTCOME_UNREACHABLE, error, .no_effect = true});
		else
			start(exchange);
	}
}

/* Whether a body that could not be read makes the request fail, whatever its status was. */
static bool
needs_body(const Exchange *exchange, const Report *report)
{
	const Request *request = exchange->request;

	if (exchange->rule.success_when)
		return report->outcome == OUTCOME_DELIVERED &&
			   selection_has(exchange->rule.success_when->selection, "body");
	return speaks_dtm(exchange) ||
		   (report->outcome == OUTCOME_DELIVERED && request->kind == REQUEST_CALL &&
			(exchange->transfer.keeps_head ||
			 call_from_message(request->message).attempt.op == OP_ACTION));
}

/* Of a call, that goes for a refusal.  Its result must stay as it is. */
static bool
will_be_logged(const Exchange *exchange, const Report *report)
{
	RequestKind kind = exchange->request->kind;

	return kind == REQUEST_DELIVERY ||
		   (kind == REQUEST_CALL && report->outcome != OUTCOME_DELIVERED);
}

static void
end_transfer(HttpTransfer *transfer, int status)
{
	Exchange *exchange = (Exchange *) transfer;

	Assert(exchange->state == EXCHANGE_SENDING);
	if (exchange->problem)
	{
		finish(exchange, &(Report){OUTCOME_FAILED, exchange->problem, .no_effect = true,
								   .refuses_step = true});
		return;
	}

	/* A token can be revoked before its time. */
	if (status == 401 && exchange->sink->oauth && !exchange->token_is_new &&
		transfer->times_sent == 1)
	{
		oauth_reject(exchange->sink->oauth, exchange->token_generation);
		exchange->token_is_new = true;
		start(exchange);
		return;
	}

	Report report = http_answer_judge(transfer, status);

	if (transfer->body_error && needs_body(exchange, &report))
		report = (Report){OUTCOME_FAILED, transfer->body_error};
	else if (status != 0 && speaks_dtm(exchange))
		report = dtm_judge(exchange->request, report, status);
	else
		answer_rule_apply(&exchange->rule, status, &report);
	report.status = status;
	if (transfer->answer && will_be_logged(exchange, &report))
		masking_apply(exchange->sink->secrets, &exchange->headers, transfer->answer,
					  transfer->answer_length);
	finish(exchange, &report);
}

static void
check_aws(const HttpConfig *config)
{
	const Aws *aws = aws_read(config->aws);
	const char *problem = aws_path_problem(aws, text_replace(config->url, ID_PLACEHOLDER, ""));

	if (problem)
		refuse(errmsg("invalid value for option \"url\": %s", problem));
	aws_check_headers(headers_list(config->headers));
	aws_check_requests(aws, config->requests);
}

static void
http_validate(const void *options, const SinkFacts *facts)
{
	const HttpConfig *config = options;

	http_config_check_url("url", config->url, facts->reach);
	if (config->proxy)
		http_config_check_url("proxy", config->proxy, facts->reach);
	if (config->headers)
		http_headers_check(config->headers);
	if (config->oauth2)
		oauth_check(config->oauth2, facts->reach);
	(void) signature_read_keys(config->secrets);
	(void) sink_requests_compile(config);
	if (config->aws)
		check_aws(config);

	if (http_config_count_credentials(config) > 1)
		refuse(errmsg("the sink has more than one way to authenticate"),
			   errhint("Keep one of \"username\", \"bearer_token\", \"oauth2\", \"aws\", a user "
					   "in the URL and an Authorization header, and set the others to null."));
	if (config->protocol == PROTOCOL_DTM && config->format != FORMAT_PAYLOAD)
		refuse(errmsg("protocol \"dtm\" needs format \"payload\""));
	if (config->password && !config->username)
		refuse(errmsg("option \"password\" needs \"username\""));
	if (config->key_file && !config->cert_file)
		refuse(errmsg("option \"key_file\" needs \"cert_file\""));
}

static void *
http_open(const void *options, const SinkFacts *facts)
{
	const HttpConfig *config = options;
	HttpSink *sink = palloc(sizeof(HttpSink));
	char *database = url_escape(text_to_utf8(get_database_name(MyDatabaseId)));

	*sink = (HttpSink){
		config,
		http_target_make(config, config->url, facts->reach),
		*facts,
		CurrentMemoryContext,
		{headers_list(config->headers), signature_read_keys(config->secrets),
		 config->source ? text_to_utf8(config->source) : psprintf("/saga_outbox/%s", database),
		 config->bearer_token ? psprintf("Bearer %s", config->bearer_token) : NULL,
		 http_config_count_credentials(config) > 0, aws_read(config->aws)},
		config->username ? text_to_utf8(config->username) : NULL,
		config->password ? text_to_utf8(config->password) : "",
	};
	sink->secrets = masking_list_secrets(config);
	if ((sink->requests = sink_requests_compile(config)))
		text_keep_conversions();
	if (config->oauth2)
		sink->oauth = oauth_open(config, facts, on_token, sink);
	return sink;
}

static Exchange *
take_idle_exchange(void)
{
	if (!slist_is_empty(&idle_exchanges))
		return slist_container(Exchange, node, slist_pop_head_node(&idle_exchanges));

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Exchange *exchange = palloc0(sizeof(Exchange));

	exchange->transfer.on_done = end_transfer;
	http_headers_init(&exchange->headers);
	all_exchanges = lappend(all_exchanges, exchange);
	MemoryContextSwitchTo(caller);
	return exchange;
}

static void
assign(Exchange *exchange, HttpSink *sink)
{
	exchange->sink = sink;
	exchange->has_own_url = false;
	http_target_prepare(&sink->target, &exchange->transfer);
	http_transfer_set_timeout(&exchange->transfer, sink->facts.timeout);
	exchange->transfer.excerpts = sink->facts.log_attempts;
	if (sink->headers.aws)
		aws_configure(sink->headers.aws, exchange->transfer.handle);
	if (sink->username)
	{
		curl_easy_setopt(exchange->transfer.handle, CURLOPT_USERNAME, sink->username);
		curl_easy_setopt(exchange->transfer.handle, CURLOPT_PASSWORD, sink->password);
	}
}

/* The path goes between the URL's own path and its query. */
static const char *
url_with_path(const char *url, const char *path)
{
	int query_at = (int) strcspn(url, "?#");
	int query_length = (int) strcspn(url + query_at, "#");
	int base_length = query_at - (url[query_at - 1] == '/' && *path == '/');

	if (query_length == 0)
		return psprintf("%.*s%s", base_length, url, path);
	return psprintf("%.*s%s%c%.*s", base_length, url, path, strchr(path, '?') ? '&' : '?',
					query_length - 1, url + query_at + 1);
}

/* Sets the URL, method and time-out, for a request that does not take the sink's as they are. */
static void
set_url(Exchange *exchange, Call call)
{
	const Request *request = exchange->request;
	const char *url = exchange->sink->config->url;

	if (request->kind == REQUEST_QUESTION)
		url = text_replace(url, ID_PLACEHOLDER, uuid_text(&request->message->id));
	else if (call.path)
		url = url_with_path(url, call.path);
	if (speaks_dtm(exchange))
		url = dtm_url(url, request);
	if (exchange->sink->headers.aws)
		url = aws_canonical_url(url);
	http_target_set_url(&exchange->sink->target, &exchange->transfer, url);
	curl_easy_setopt(exchange->transfer.handle, CURLOPT_CUSTOMREQUEST, call.method);
	http_transfer_set_timeout(&exchange->transfer,
							  call.timeout > 0 ? call.timeout : exchange->sink->facts.timeout);
	exchange->has_own_url = request->kind != REQUEST_DELIVERY || call.path || call.method;
}

static const char *
http_render(void *connection, Request *request, MemoryContext results)
{
	const HttpSink *sink = connection;

	if (!sink->requests)
		return NULL;

	const char *problem = sink_requests_render(sink->requests, request, results);
	const MessageRequest *own = request->rendered;

	if (!problem && sink->headers.aws && own->path)
		problem = aws_path_problem(sink->headers.aws, own->path);
	return problem;
}

/* A message with a request of its own is addressed as a saga's call is. */
static Call
call_of(const Request *request)
{
	const MessageRequest *own = request->rendered;

	if (request->kind == REQUEST_CALL)
		return call_from_message(request->message);
	return own ? (Call){.path = own->path, .method = own->method} : (Call){0};
}

static void
prepare_for_answer(Exchange *exchange, Call call)
{
	const Request *request = exchange->request;
	const MessageRequest *own = request->rendered;
	const Predicate *condition = own ? own->rule.success_when : NULL;

	exchange->rule = own ? own->rule : (AnswerRule){0};
	http_transfer_keep_answer(&exchange->transfer,
							  request->kind != REQUEST_DELIVERY || speaks_dtm(exchange) ||
								  (condition && selection_has(condition->selection, "body")));
	exchange->transfer.keeps_head = (call.traits & CALL_READS_ANSWER) ||
									(condition && selection_has(condition->selection, "headers"));
}

static void
http_submit(void *connection, Request *request)
{
	HttpSink *sink = connection;
	Exchange *exchange = take_idle_exchange();
	Call call = call_of(request);

	Assert(exchange->state == EXCHANGE_IDLE);
	if (exchange->sink != sink)
		assign(exchange, sink);
	network_request_began();
	exchange->request = request;
	exchange->token_is_new = false;

	/* A message's path has been checked by http_render(), but a saga renders its own. */
	exchange->problem =
		sink->headers.aws && call.path ? aws_path_problem(sink->headers.aws, call.path) : NULL;
	prepare_for_answer(exchange, call);
	exchange->transfer.sends_once = request->kind == REQUEST_DELIVERY && sink->facts.verifies;
	exchange->body =
		http_body_make(request, sink->config->format, sink->headers.source, sink->context);
	if (speaks_dtm(exchange) && request->kind == REQUEST_CALL)
		exchange->body = dtm_body(request, sink->context);
	if (call.traits & CALL_NO_BODY)
		exchange->body = (HttpBody){FORMAT_PAYLOAD, "", .omitted = true};
	if (request->kind != REQUEST_DELIVERY || exchange->has_own_url || speaks_dtm(exchange) ||
		call.path || call.method || sink->headers.aws)
		set_url(exchange, call);

	/* Even with no body, since libcurl would sign the last request's for AWS. */
	curl_easy_setopt(exchange->transfer.handle, CURLOPT_POSTFIELDS, exchange->body.bytes);
	curl_easy_setopt(exchange->transfer.handle, CURLOPT_POSTFIELDSIZE_LARGE,
					 (curl_off_t) exchange->body.size);
	if (!exchange->body.content_type)
		curl_easy_setopt(exchange->transfer.handle, CURLOPT_HTTPGET, 1L);
	start(exchange);
}

static void
http_flush(void *connection)
{
	engine_flush();
}

static void
http_close(void *connection)
{
	HttpSink *sink = connection;
	ListCell *cell;

	foreach(cell, all_exchanges)
	{
		Exchange *exchange = lfirst(cell);

		if (exchange->sink != sink)
			continue;
		exchange->sink = NULL;
		if (exchange->state == EXCHANGE_IDLE)
			continue;
		http_transfer_cancel(&exchange->transfer);
		release(exchange);
	}
	if (sink->oauth)
		oauth_close(sink->oauth);
}

static int
http_batch_size(const void *options)
{
	const HttpConfig *config = options;

	return format_is_batch(config->format) ? config->batch_size : 1;
}

const Driver http_driver = {
	.kind = "http",
	.options = http_options,
	.config_size = sizeof(HttpConfig),
	.default_concurrency = 64,
	.connects_per_request = true,
	.validate = http_validate,
	.hide_secrets = sink_requests_hide,
	.batch_size = http_batch_size,
	.open = http_open,
	.render = http_render,
	.can_share = sink_requests_agree,
	.submit = http_submit,
	.flush = http_flush,
	.close = http_close,
};
