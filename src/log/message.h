/* A message in the dispatcher's memory, shared by the sinks that are sending it. */
#ifndef LOG_MESSAGE_H
#define LOG_MESSAGE_H

#include "lib/stringinfo.h"
#include "utils/datetime.h"

#include "log/headers.h"
#include "log/row.h"
#include "util/json_slice.h"

/* All text is UTF-8. */
typedef struct Message
{
	int references;
	int max_attempts; /* 0 for the sink's */
	size_t size;      /* in memory */
	pg_uuid_t log_id;
	pg_uuid_t id;
	LogAddress address; /* if a sink has read it from the log */
	TimestampTz enqueued_at;
	TimestampTz expires_at;
	TimestampTz replayed_at; /* 0 unless this is one sink's copy for a replay */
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
extern const char *message_header(const Message *message, const char *name);
extern const char *message_content_type(const Message *message, bool sent_as_json);
extern void message_write_time(const Message *message, char text[MAXDATELEN + 1]);
extern void message_write_payload(const Message *message, StringInfo out);
extern JsonSlice message_payload_text(const Message *message);
extern void message_write_envelope(const Message *message, int parts, const char *extra,
								   StringInfo out);

#endif
