/* The HTTP sink: one POST per message, or per batch. */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "drivers/call.h"
#include "drivers/http/dtm.h"
#include "drivers/http/answer.h"
#include "drivers/http/engine.h"
#include "drivers/http/headers.h"
#include "drivers/http/oauth.h"
#include "drivers/network.h"
#include "util/ids.h"
#include "util/text.h"
#include "util/url.h"

typedef struct Endpoint
{
	const HttpConfig *config;
	HttpTarget target;
	SinkFacts sink;
	MemoryContext context;
	SinkHeaders headers;
	char *username; /* in UTF-8 */
	char *password;
	OAuth *oauth;
	slist_head awaiting_token;
} Endpoint;

/* One request at a time, on a libcurl handle that is kept for the next, of any sink. */
typedef struct Post
{
	HttpTransfer transfer;
	slist_node node;
	Endpoint *endpoint; /* whose options the handle has; NULL for none */
	Request *request;   /* NULL while it is idle */
	HttpBody body;
	HttpHeaders headers;
	bool aimed_elsewhere; /* the handle has the URL and time-out of its last request */
	uint32 token_generation;
	bool token_is_new;
} Post;

static List *all_posts;
static slist_head idle_posts;

static bool
speaks_dtm(const Post *post)
{
	return post->endpoint->config->protocol == PROTOCOL_DTM &&
		   post->request->kind != REQUEST_QUESTION;
}

static void
release(Post *post)
{
	if (post->body.buffer)
		pfree(post->body.buffer);
	post->request = NULL;
	slist_push_head(&idle_posts, &post->node);
	network_request_ended();
}

static void
finish(Post *post, const Report *report)
{
	Request *request = post->request;

	release(post);
	request->finish(request, report);
}

static void
start(Post *post)
{
	Endpoint *endpoint = post->endpoint;
	const char *authorization = endpoint->oauth ? oauth_authorization(endpoint->oauth) : NULL;

	if (endpoint->oauth && !authorization)
	{
		post->token_is_new = true;
		slist_push_head(&endpoint->awaiting_token, &post->node);
		return;
	}
	if (endpoint->oauth)
		post->token_generation = oauth_generation(endpoint->oauth);
	curl_easy_setopt(post->transfer.handle, CURLOPT_HTTPHEADER,
					 http_headers_build(&post->headers, &endpoint->headers, post->request,
										&post->body, authorization));
	http_transfer_start(&post->transfer);
}

static void
go_on_with_token(void *arg, const char *error)
{
	slist_head waiting = ((Endpoint *) arg)->awaiting_token;

	slist_init(&((Endpoint *) arg)->awaiting_token);
	while (!slist_is_empty(&waiting))
	{
		Post *post = slist_container(Post, node, slist_pop_head_node(&waiting));

		if (error)
			finish(post, &(Report){OUTCOME_UNREACHABLE, error, .no_effect = true});
		else
			start(post);
	}
}

/* Otherwise the status says all.  A question without a body has failed already. */
static bool
needs_body(const Post *post, const Report *report)
{
	const Request *request = post->request;

	return speaks_dtm(post) ||
		   (report->outcome == OUTCOME_DELIVERED && request->kind == REQUEST_CALL &&
			call_from_message(request->message).attempt.op == OP_ACTION);
}

static void
end_transfer(HttpTransfer *transfer, int status)
{
	Post *post = (Post *) transfer;

	/* A token can be revoked before its time. */
	if (status == 401 && post->endpoint->oauth && !post->token_is_new && transfer->times_sent == 1)
	{
		oauth_reject(post->endpoint->oauth, post->token_generation);
		post->token_is_new = true;
		start(post);
		return;
	}

	Report report =
		http_answer_judge(transfer, status, post->request->kind, post->endpoint->config);

	if (transfer->body_error && needs_body(post, &report))
		report = (Report){OUTCOME_FAILED, transfer->body_error};
	else if (status != 0 && speaks_dtm(post))
		report = dtm_judge(post->request, report, status);
	finish(post, &report);
}

static void *
http_open(const void *options, const SinkFacts *sink)
{
	const HttpConfig *config = options;
	Endpoint *endpoint = palloc(sizeof(Endpoint));
	char *database = url_escape(text_to_utf8(get_database_name(MyDatabaseId)));

	*endpoint = (Endpoint){
		config,
		http_config_target(config, config->url),
		*sink,
		CurrentMemoryContext,
		{headers_list(config->headers), signature_read_keys(config->secrets),
		 config->source ? text_to_utf8(config->source) : psprintf("/saga_outbox/%s", database),
		 config->bearer_token ? psprintf("Bearer %s", config->bearer_token) : NULL,
		 http_config_count_credentials(config) > 0},
		config->username ? text_to_utf8(config->username) : NULL,
		config->password ? text_to_utf8(config->password) : "",
	};
	if (config->oauth2)
		endpoint->oauth = oauth_open(config, sink, go_on_with_token, endpoint);
	return endpoint;
}

static Post *
take_idle_post(void)
{
	if (!slist_is_empty(&idle_posts))
		return slist_container(Post, node, slist_pop_head_node(&idle_posts));

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Post *post = palloc0(sizeof(Post));

	post->transfer.on_done = end_transfer;
	http_headers_init(&post->headers);
	all_posts = lappend(all_posts, post);
	MemoryContextSwitchTo(caller);
	return post;
}

static void
assign(Post *post, Endpoint *endpoint)
{
	post->endpoint = endpoint;
	post->aimed_elsewhere = false;
	http_config_prepare_transfer(&endpoint->target, &post->transfer);
	http_transfer_set_timeout(&post->transfer, endpoint->sink.timeout);
	if (endpoint->username)
	{
		curl_easy_setopt(post->transfer.handle, CURLOPT_USERNAME, endpoint->username);
		curl_easy_setopt(post->transfer.handle, CURLOPT_PASSWORD, endpoint->password);
	}
}

/* The path goes between the URL's own path and its query. */
static const char *
url_with_path(const char *url, const char *path)
{
	int query_at = (int) strcspn(url, "?#");
	int query_length = (int) strcspn(url + query_at, "#");
	int base_length = query_at - (url[query_at - 1] == '/');

	if (query_length == 0)
		return psprintf("%.*s%s", base_length, url, path);
	return psprintf("%.*s%s%c%.*s", base_length, url, path, strchr(path, '?') ? '&' : '?',
					query_length - 1, url + query_at + 1);
}

static void
aim(Post *post)
{
	const Request *request = post->request;
	const char *url = post->endpoint->config->url;
	Call call = request->kind == REQUEST_CALL ? call_from_message(request->message) : (Call){0};

	if (request->kind == REQUEST_QUESTION)
		url = text_replace(url, ID_PLACEHOLDER, uuid_text(&request->message->id));
	else if (call.path)
		url = url_with_path(url, call.path);
	if (speaks_dtm(post))
		url = dtm_url(url, request);
	curl_easy_setopt(post->transfer.handle, CURLOPT_URL, url);
	http_transfer_set_timeout(&post->transfer,
							  call.timeout > 0 ? call.timeout : post->endpoint->sink.timeout);
	post->aimed_elsewhere = request->kind != REQUEST_DELIVERY;
}

static void
http_submit(void *connection, Request *request)
{
	Endpoint *endpoint = connection;
	Post *post = take_idle_post();

	if (post->endpoint != endpoint)
		assign(post, endpoint);
	network_request_began();
	post->request = request;
	post->token_is_new = false;
	http_transfer_keep_answer(&post->transfer,
							  request->kind != REQUEST_DELIVERY || speaks_dtm(post));
	post->transfer.sends_once = request->kind == REQUEST_DELIVERY && endpoint->sink.verifies;
	post->body = http_body_make(request, endpoint->config->format, endpoint->headers.source,
								endpoint->context);
	if (speaks_dtm(post) && request->kind == REQUEST_CALL)
		post->body = dtm_body(request, endpoint->context);
	if (request->kind != REQUEST_DELIVERY || post->aimed_elsewhere || speaks_dtm(post))
		aim(post);
	if (post->body.content_type)
	{
		curl_easy_setopt(post->transfer.handle, CURLOPT_POSTFIELDS, post->body.bytes);
		curl_easy_setopt(post->transfer.handle, CURLOPT_POSTFIELDSIZE_LARGE,
						 (curl_off_t) post->body.size);
	}
	else
		curl_easy_setopt(post->transfer.handle, CURLOPT_HTTPGET, 1L);
	start(post);
}

static void
http_flush(void *connection)
{
	engine_flush();
}

static void
http_close(void *connection)
{
	Endpoint *endpoint = connection;
	ListCell *cell;

	foreach(cell, all_posts)
	{
		Post *post = lfirst(cell);

		if (post->endpoint != endpoint)
			continue;
		post->endpoint = NULL;
		if (!post->request)
			continue;
		http_transfer_cancel(&post->transfer);
		release(post);
	}
	if (endpoint->oauth)
		oauth_close(endpoint->oauth);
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
	.validate = http_config_check,
	.batch_size = http_batch_size,
	.open = http_open,
	.submit = http_submit,
	.flush = http_flush,
	.close = http_close,
};
