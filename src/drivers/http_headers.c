#include "postgres.h"

#include "drivers/http_headers.h"
#include "log/slot.h"

/* Names and prefixes that belong to HTTP or to our protocol. */
static bool
is_reserved(const char *name)
{
	static const char *const prefixes[] = {"webhook-", "outbox-", "proxy-"};
	static const char *const names[] = {"host",   "content-length", "transfer-encoding",
										"expect", "connection",     "keep-alive",
										"te",     "trailer",        "upgrade"};

	for (size_t i = 0; i < lengthof(prefixes); i++)
		if (pg_strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	for (size_t i = 0; i < lengthof(names); i++)
		if (pg_strcasecmp(name, names[i]) == 0)
			return true;
	return false;
}

void
http_headers_check(Jsonb *sink_headers)
{
	headers_check(sink_headers);

	List *headers = headers_list(sink_headers);
	ListCell *cell;

	foreach(cell, headers)
		if (is_reserved(((Header *) lfirst(cell))->name))
			ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
					errmsg("header \"%s\" is reserved", ((Header *) lfirst(cell))->name));
}

void
http_headers_init(HttpHeaders *headers)
{
	initStringInfo(&headers->text);
	headers->capacity = 8;
	headers->nodes = palloc(headers->capacity * sizeof(struct curl_slist));
}

/* To libcurl "name:" removes a header of its own, and "name;" is one with an empty value. */
static void
add(HttpHeaders *headers, const char *name, const char *value)
{
	size_t size = strlen(name) + strlen(": ") + (value ? strlen(value) : 0) + 1;

	enlargeStringInfo(&headers->text, (int) size);

	char *end = stpcpy(headers->text.data + headers->text.len, name);

	end = !value ? stpcpy(end, ":") : !*value ? stpcpy(end, ";") : stpcpy(stpcpy(end, ": "), value);
	while (end[-1] == ' ') /* HTTP/2 forbids it */
		*--end = '\0';
	headers->text.len = (int) (end - headers->text.data) + 1;
	headers->count++;
}

/* Only a message that is sent as plain bytes knows its own content type and encoding. */
static bool
message_may_set(const char *name, const SinkHeaders *sink, bool body_is_json)
{
	if (is_reserved(name) || headers_find(sink->fixed, name))
		return false;
	if (pg_strcasecmp(name, "content-type") == 0 || pg_strcasecmp(name, "content-encoding") == 0)
		return !body_is_json;
	return !sink->url_has_credentials || pg_strcasecmp(name, "authorization") != 0;
}

static struct curl_slist *
link_lines(HttpHeaders *headers)
{
	char *line = headers->text.data;

	if (headers->count > headers->capacity)
	{
		headers->capacity = headers->count;
		headers->nodes = repalloc(headers->nodes, headers->capacity * sizeof(struct curl_slist));
	}
	for (int i = 0; i < headers->count; i++)
	{
		headers->nodes[i].data = line;
		headers->nodes[i].next = i + 1 < headers->count ? &headers->nodes[i + 1] : NULL;
		line += strlen(line) + 1;
	}
	return headers->nodes;
}

struct curl_slist *
http_headers_build(HttpHeaders *headers, const SinkHeaders *sink, const Message *message,
				   bool body_is_json)
{
	bool has_type = headers_find(sink->fixed, "content-type") != NULL;
	char id[UUID_TEXT_SIZE];
	char seconds[MAXINT8LEN + 1];
	ListCell *cell;

	resetStringInfo(&headers->text);
	headers->count = 0;
	uuid_to_text(&message->id, id);
	pg_lltoa(time(NULL), seconds);
	add(headers, "webhook-id", id);
	add(headers, "webhook-timestamp", seconds);
	add(headers, "outbox-topic", message->topic);
	if (message->key)
		add(headers, "outbox-key", message->key);
	foreach(cell, sink->fixed)
		add(headers, ((Header *) lfirst(cell))->name, ((Header *) lfirst(cell))->value);
	for (int i = 0; i < message->header_count; i++)
	{
		const Header *header = &message->headers[i];

		if (!message_may_set(header->name, sink, body_is_json))
			continue;
		add(headers, header->name, header->value);
		has_type |= pg_strcasecmp(header->name, "content-type") == 0;
	}
	if (!has_type)
		add(headers, "content-type",
			body_is_json ? "application/json" : "application/octet-stream");

	/* For a large body libcurl would wait a second for "100 Continue". */
	if (message->body_size >= BLCKSZ)
		add(headers, "expect", NULL);
	return link_lines(headers);
}
