#include "postgres.h"

#include "utils/json.h"

#include "drivers/http/cloudevents.h"
#include "util/ids.h"

#define MAX_NAME_LENGTH 20

static List *
add(List *attributes, const char *name, const char *value)
{
	if (!value)
		return attributes;

	Header *attribute = palloc(sizeof(Header));

	*attribute = (Header){name, value};
	return lappend(attributes, attribute);
}

static bool
can_be_extension(const char *name)
{
	static const char *const reserved[] = {"data", "datacontenttype", "schemaurl"};
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789");

	for (size_t i = 0; i < lengthof(reserved); i++)
		if (strcmp(name, reserved[i]) == 0)
			return false;
	return !name[length] && length <= MAX_NAME_LENGTH;
}

/* Headers whose names the specification allows, such as traceparent, become attributes too. */
static List *
attributes_of(const Message *message, const char *source)
{
	char *time = palloc(MAXDATELEN + 1);
	List *attributes = add(NIL, "specversion", "1.0");

	message_write_time(message, time);
	attributes = add(attributes, "id", uuid_text(&message->id));
	attributes = add(attributes, "source", source);
	attributes = add(attributes, "type", message->topic);
	attributes = add(attributes, "time", time);
	attributes = add(attributes, "subject", message->key);
	attributes = add(attributes, "partitionkey", message->key);
	for (int i = 0; i < message->header_count; i++)
	{
		const Header *header = &message->headers[i];

		if (*header->value && can_be_extension(header->name) &&
			!headers_find(attributes, header->name))
			attributes = add(attributes, header->name, header->value);
	}
	return attributes;
}

void
cloudevents_write(const Message *message, const char *source, StringInfo out)
{
	List *attributes = add(attributes_of(message, source), "datacontenttype",
						   message_content_type(message, message->is_json));
	ListCell *cell;

	appendStringInfoChar(out, '{');
	foreach(cell, attributes)
	{
		escape_json(out, ((Header *) lfirst(cell))->name);
		appendStringInfoString(out, ": ");
		escape_json(out, ((Header *) lfirst(cell))->value);
		appendStringInfoString(out, ", ");
	}
	appendStringInfoString(out, message->is_json ? "\"data\": " : "\"data_base64\": ");
	message_write_payload(message, out);
	appendStringInfoChar(out, '}');
}

/* The HTTP binding escapes these and no others. */
static char *
percent_encode(const char *value)
{
	StringInfoData out;

	initStringInfo(&out);
	for (const unsigned char *c = (const unsigned char *) value; *c; c++)
		if (*c <= ' ' || *c > '~' || *c == '"' || *c == '%')
			appendStringInfo(&out, "%%%02X", *c);
		else
			appendStringInfoCharMacro(&out, (char) *c);
	return out.data;
}

List *
cloudevents_headers(const Message *message, const char *source)
{
	List *headers = attributes_of(message, source);
	ListCell *cell;

	foreach(cell, headers)
	{
		Header *header = lfirst(cell);

		*header = (Header){psprintf("ce-%s", header->name), percent_encode(header->value)};
	}
	return headers;
}
