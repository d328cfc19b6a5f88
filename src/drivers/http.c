/* The HTTP sink: one POST per message. */
#include "postgres.h"

#include <unistd.h>

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "drivers/driver.h"
#include "drivers/http_engine.h"
#include "drivers/http_headers.h"

#define MAX_ANSWER_SIZE ((size_t) 1024 * 1024)

typedef enum HttpFormat
{
	FORMAT_PAYLOAD,
	FORMAT_ENVELOPE,
} HttpFormat;

typedef struct HttpConfig
{
	char *url;
	int format;
	Jsonb *headers;
	char *ca_file;
} HttpConfig;

typedef struct Endpoint
{
	const HttpConfig *config;
	Duration timeout;
	MemoryContext context;
	SinkHeaders headers;
	bool uses_tls;
	List *posts; /* all of them */
	slist_head idle;
} Endpoint;

/* One request at a time, on a libcurl handle that is kept for the next. */
typedef struct Post
{
	HttpTransfer transfer;
	slist_node idle_node;
	Endpoint *endpoint;
	Request *request;
	HttpHeaders headers;
	StringInfoData envelope;
	bool was_call; /* so the handle has that call's URL and time-out */
	int times_sent;
	size_t answer_size;
	char *answer; /* the body of a call's answer, from malloc() */
	size_t answer_length;
	char error[CURL_ERROR_SIZE];
} Post;

static const char *const formats[] = {"payload", "envelope", NULL};

static const Option http_options[] = {
	{"url", OPTION_TEXT, offsetof(HttpConfig, url), .required = true},
	{"format", OPTION_CHOICE, offsetof(HttpConfig, format), "payload", .choices = formats},
	{"headers", OPTION_OBJECT, offsetof(HttpConfig, headers)},
	{"ca_file", OPTION_TEXT, offsetof(HttpConfig, ca_file), .superuser_only = true},
	{NULL},
};

/* NULL if the URL is malformed or has no such part. */
static char *
url_part(const char *url, CURLUPart part)
{
	CURLU *parsed = curl_url();
	char *value = NULL;

	if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
		curl_url_get(parsed, part, &value, 0);
	curl_url_cleanup(parsed);

	char *copy = value ? pstrdup(value) : NULL;

	curl_free(value);
	return copy;
}

static void
http_validate(const void *options)
{
	const HttpConfig *config = options;
	const char *scheme = url_part(config->url, CURLUPART_SCHEME);

	if (!scheme || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"url\""),
				errdetail("It must be a well-formed URL that begins with http:// or https://."));
	if (config->headers)
		http_headers_check(config->headers);
	if (config->ca_file && access(config->ca_file, R_OK) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read ca_file \"%s\": %m", config->ca_file));
}

static void *
http_open(const void *options, const SinkFacts *sink)
{
	const HttpConfig *config = options;
	const char *scheme = url_part(config->url, CURLUPART_SCHEME);
	Endpoint *endpoint = palloc(sizeof(Endpoint));

	*endpoint = (Endpoint){
		.config = config,
		.timeout = sink->timeout,
		.context = CurrentMemoryContext,
		.headers = {headers_list(config->headers), url_part(config->url, CURLUPART_USER) != NULL},
		.uses_tls = scheme && strcmp(scheme, "https") == 0,
	};
	return endpoint;
}

static Outcome
judge_status(long status, Duration retry_after)
{
	if (status >= 200 && status <= 299)
		return OUTCOME_DELIVERED;
	switch (status)
	{
		case 400:
		case 409:
		case 413:
		case 415:
		case 422:
			return OUTCOME_REFUSED;
		case 410:
			return OUTCOME_GONE;
		case 429:
		case 503:
			return retry_after > 0 ? OUTCOME_THROTTLED : OUTCOME_UNAVAILABLE;
		case 502:
		case 504:
			return OUTCOME_UNAVAILABLE;
		default:
			return OUTCOME_FAILED;
	}
}

static Report
judge_answer(Post *post)
{
	curl_off_t seconds = 0;
	long status = 0;

	curl_easy_getinfo(post->transfer.handle, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_getinfo(post->transfer.handle, CURLINFO_RETRY_AFTER, &seconds);

	Duration retry_after = SECONDS(Min(Max(seconds, 0), PG_INT32_MAX));
	Report report = {judge_status(status, retry_after),
					 post->error,
					 retry_after,
					 (int) status,
					 post->answer,
					 post->answer_length,
					 status < 500 || status == 501 || status == 503};

	if (report.outcome != OUTCOME_DELIVERED)
		snprintf(post->error, sizeof(post->error), "HTTP %ld%s", status,
				 status / 100 == 3 ? " (redirects are not followed)" : "");
	return report;
}

static Report
judge_failure(Post *post, CURLcode code)
{
	bool never_left = post->times_sent == 0 || code == CURLE_COULDNT_CONNECT;

	if (code == CURLE_COULDNT_CONNECT && post->transfer.refusal)
		strlcpy(post->error, post->transfer.refusal, sizeof(post->error));
	if (post->answer_size > MAX_ANSWER_SIZE)
		snprintf(post->error, sizeof(post->error), "the answer is larger than %zu bytes",
				 MAX_ANSWER_SIZE);
	return (Report){never_left ? OUTCOME_UNREACHABLE : OUTCOME_FAILED,
					post->error[0] ? post->error : curl_easy_strerror(code),
					.no_effect = post->times_sent == 0};
}

static void
finish_post(HttpTransfer *transfer, CURLcode code)
{
	Post *post = (Post *) transfer;
	Report report = code == CURLE_OK ? judge_answer(post) : judge_failure(post, code);

	report.sent_twice = post->times_sent > 1;
	if (post->envelope.data)
		pfree(post->envelope.data);
	post->envelope.data = NULL;
	slist_push_head(&post->endpoint->idle, &post->idle_node);
	post->request->finish(post->request, &report);
	free(post->answer);
	post->answer = NULL;
}

/* Headers count as well as the body, so no answer is endless. */
static size_t
measure_answer(char *bytes, size_t size, size_t count, void *arg)
{
	Post *post = arg;

	post->answer_size += size * count;
	return post->answer_size > MAX_ANSWER_SIZE ? 0 : size * count;
}

static size_t
keep_answer(char *bytes, size_t size, size_t count, void *arg)
{
	Post *post = arg;
	size_t length = measure_answer(bytes, size, count, arg);

	if (!post->request->is_call || length == 0)
		return length;

	char *longer = realloc(post->answer, post->answer_length + length);

	if (!longer)
		return 0;
	memcpy(longer + post->answer_length, bytes, length);
	post->answer = longer;
	post->answer_length += length;
	return length;
}

/* When a kept-alive connection closes with no answer, libcurl silently sends the request again. */
static int
count_sending(void *arg, char *peer, char *local, int peer_port, int local_port)
{
	((Post *) arg)->times_sent++;
	return CURL_PREREQFUNC_OK;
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

/* The path may be NULL, and the time-out 0. */
static void
aim(Post *post, const char *path, Duration timeout)
{
	const Endpoint *endpoint = post->endpoint;
	Duration milliseconds = (timeout > 0 ? timeout : endpoint->timeout) / 1000;

	curl_easy_setopt(post->transfer.handle, CURLOPT_URL,
					 path ? url_with_path(endpoint->config->url, path) : endpoint->config->url);
	curl_easy_setopt(post->transfer.handle, CURLOPT_TIMEOUT_MS,
					 (long) Min(milliseconds, PG_INT32_MAX));
}

static void
configure_tls(CURL *handle, const HttpConfig *config)
{
	const char *bundle = config->ca_file;

#if CURL_AT_LEAST_VERSION(7, 84, 0)
	if (!bundle)
		curl_easy_getinfo(handle, CURLINFO_CAINFO, &bundle);
#endif

	/* With a directory as well, libcurl parses the whole bundle again for every connection. */
	if (bundle)
	{
		curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
		curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}

	/* See whether the first connection speaks HTTP/2 before opening more. */
	curl_easy_setopt(handle, CURLOPT_PIPEWAIT, 1L);
}

static Post *
create_post(Endpoint *endpoint)
{
	MemoryContext caller = MemoryContextSwitchTo(endpoint->context);
	Post *post = palloc0(sizeof(Post));

	post->endpoint = endpoint;
	post->transfer.on_done = finish_post;
	http_headers_init(&post->headers);
	http_engine_create(&post->transfer);
	endpoint->posts = lappend(endpoint->posts, post);
	MemoryContextSwitchTo(caller);

	CURL *handle = post->transfer.handle;

	aim(post, NULL, 0);
	curl_easy_setopt(handle, CURLOPT_PROXY, ""); /* not even from the environment */
	curl_easy_setopt(handle, CURLOPT_USERAGENT, "saga_outbox");
	curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, post->error);
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_answer);
	curl_easy_setopt(handle, CURLOPT_WRITEDATA, post);
	curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, measure_answer);
	curl_easy_setopt(handle, CURLOPT_HEADERDATA, post);
	curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, count_sending);
	curl_easy_setopt(handle, CURLOPT_PREREQDATA, post);
	if (endpoint->uses_tls)
		configure_tls(handle, endpoint->config);
	return post;
}

static void
http_submit(void *connection, Request *request)
{
	Endpoint *endpoint = connection;
	Post *post = slist_is_empty(&endpoint->idle)
					 ? create_post(endpoint)
					 : slist_container(Post, idle_node, slist_pop_head_node(&endpoint->idle));
	const Message *message = request->message;
	bool enveloped = endpoint->config->format == FORMAT_ENVELOPE && !request->is_call;
	CURL *handle = post->transfer.handle;

	if (enveloped)
	{
		MemoryContext caller = MemoryContextSwitchTo(endpoint->context);

		initStringInfo(&post->envelope);
		MemoryContextSwitchTo(caller);
		message_write_envelope(message, ENVELOPE_WHOLE, NULL, &post->envelope);
	}
	post->request = request;
	if (request->is_call || post->was_call)
		aim(post, request->path, request->timeout);
	post->was_call = request->is_call;
	post->times_sent = 0;
	post->answer_size = post->answer_length = 0;
	post->error[0] = '\0';
	curl_easy_setopt(handle, CURLOPT_POSTFIELDS, enveloped ? post->envelope.data : message->body);
	curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE,
					 enveloped ? post->envelope.len : (curl_off_t) message->body_size);
	curl_easy_setopt(handle, CURLOPT_HTTPHEADER,
					 http_headers_build(&post->headers, &endpoint->headers, message,
										enveloped || message->is_json));
	http_engine_start(&post->transfer);
}

static void
http_flush(void *connection)
{
	http_engine_flush();
}

static void
http_close(void *connection)
{
	ListCell *cell;

	foreach(cell, ((Endpoint *) connection)->posts)
	{
		Post *post = lfirst(cell);

		http_engine_destroy(&post->transfer);
		free(post->answer);
	}
}

const Driver http_driver = {
	.kind = "http",
	.options = http_options,
	.config_size = sizeof(HttpConfig),
	.default_concurrency = 64,
	.takes_calls = true,
	.validate = http_validate,
	.open = http_open,
	.submit = http_submit,
	.flush = http_flush,
	.close = http_close,
};
