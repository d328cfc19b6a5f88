/* Which messages a sink or a reader wants: topic patterns, and optionally header values. */
#ifndef LOG_FILTER_H
#define LOG_FILTER_H

#include "utils/array.h"

#include "log/headers.h"
#include "log/row.h"

#define MAX_TOPIC_SIZE 255

/* Alerts live here.  Users cannot enqueue on it, and only a pattern that names it matches it, and
 * header filters let it pass. */
#define RESERVED_TOPIC_PREFIX "saga_outbox."

#define ALERT_TOPIC_PREFIX RESERVED_TOPIC_PREFIX "alert."

/* Followed by a sink's id.  No "*" matches it, and header filters let it pass. */
#define CALL_TOPIC_PREFIX RESERVED_TOPIC_PREFIX "call."

typedef struct Filter
{
	List *patterns;
	List *conditions;
} Filter;

static inline bool
topic_is_reserved(const char *topic)
{
	return strncmp(topic, RESERVED_TOPIC_PREFIX, strlen(RESERVED_TOPIC_PREFIX)) == 0;
}

static inline bool
topic_is_call(const char *topic)
{
	return strncmp(topic, CALL_TOPIC_PREFIX, strlen(CALL_TOPIC_PREFIX)) == 0;
}

/* Raises on bad input.  match_headers may be NULL. */
extern Filter filter_make(ArrayType *topics, Jsonb *match_headers);
extern List *filter_parse_conditions(Jsonb *match_headers);

extern bool filter_takes_topic(const Filter *filter, const char *topic);
extern bool filter_takes_headers(const Filter *filter, const Row *row);
extern bool filter_takes(const Filter *filter, const Row *row);

#endif
