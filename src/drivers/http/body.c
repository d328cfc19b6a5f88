#include "postgres.h"

#include "drivers/http/cloudevents.h"
#include "drivers/http/body.h"

static void
write_messages(const Request *request, HttpFormat format, const char *source, StringInfo out)
{
	if (format_is_batch(format))
		appendStringInfoChar(out, '[');
	for (const Request *each = request; each; each = each->next)
	{
		if (each != request)
			appendStringInfoChar(out, ',');
		if (format == FORMAT_ENVELOPE || format == FORMAT_BATCH)
			message_write_envelope(each->message, ENVELOPE_WHOLE, NULL, out);
		else
			cloudevents_write(each->message, source, out);
	}
	if (format_is_batch(format))
		appendStringInfoChar(out, ']');
}

/* The buffer is in the given context; scratch data goes in the current one. */
HttpBody
http_body_make(const Request *request, HttpFormat format, const char *source, MemoryContext context)
{
	static const char *const content_types[] = {
		[FORMAT_ENVELOPE] = "application/json",
		[FORMAT_BATCH] = "application/json",
		[FORMAT_CLOUDEVENTS] = "application/cloudevents+json; charset=utf-8",
		[FORMAT_CLOUDEVENTS_BATCH] = "application/cloudevents-batch+json; charset=utf-8",
	};
	const Message *message = request->message;

	if (request->kind == REQUEST_QUESTION)
		return (HttpBody){FORMAT_PAYLOAD, ""};
	if (request->kind == REQUEST_CALL)
		format = FORMAT_PAYLOAD;
	if (!content_types[format])
		return (HttpBody){format, message->body, message->body_size,
						  message_content_type(message, message->is_json)};

	MemoryContext caller = MemoryContextSwitchTo(context);
	StringInfoData out;

	initStringInfo(&out);
	MemoryContextSwitchTo(caller);
	write_messages(request, format, source, &out);
	return (HttpBody){format, out.data, out.len, content_types[format], out.data};
}
