/* A message in the dispatcher's memory, shared by the sinks that are sending it. */
#ifndef LOG_MESSAGE_H
#define LOG_MESSAGE_H

#include "lib/stringinfo.h"

#include "log/headers.h"
#include "log/row.h"

/* All text is UTF-8. */
typedef struct Message
{
	int references;
	int max_attempts; /* 0 for the sink's */
	size_t size;      /* in memory */
	pg_uuid_t slot;
	pg_uuid_t id;
	TimestampTz enqueued_at;
	TimestampTz expires_at;
	const char *topic;
	const char *key;          /* NULL if none */
	const char *headers_json; /* NULL if none */
	Header *headers;
	int header_count;
	bool is_json;
	const char *body;
	size_t body_size;
} Message;

typedef enum EnvelopePart
{
	ENVELOPE_HEADERS = 0x1,
	ENVELOPE_PAYLOAD = 0x2,
} EnvelopePart;

#define ENVELOPE_WHOLE (ENVELOPE_HEADERS | ENVELOPE_PAYLOAD)

extern Message *message_from_row(const Row *row);
extern void message_release(Message *message);
extern void message_write_envelope(const Message *message, int parts, const char *extra,
								   StringInfo out);

#endif
