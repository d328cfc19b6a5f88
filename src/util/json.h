/* Shorthands for reading jsonb (json.c), and for building it (json_build.c). */
#ifndef UTIL_JSON_H
#define UTIL_JSON_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

static inline bool
json_is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

extern char *json_scalar_text(const JsonbValue *value);
extern bool json_next_pair(JsonbIterator **iterator, char **key, JsonbValue *value);
extern List *json_as_list(JsonbValue *value);
extern JsonbValue *json_member(Jsonb *object, const char *key);
extern bool json_fits_at_depth(Jsonb *json, int depth);
extern Jsonb *json_check_nesting(Jsonb *json, const char *what, int sqlstate);
extern const char *json_forgive_bad_input(MemoryContext caller);
extern Jsonb *json_try_parse(const char *utf8, size_t size);
extern Jsonb *json_try_string(const char *utf8, size_t size);
extern char *json_text_member(const char *utf8, size_t size, const char *key, bool unquote);

/* NULL stands for JSON's null, and for an object that is yet to be made. */
extern JsonbValue json_string(const char *string);
extern JsonbValue json_integer(int64 number);
extern JsonbValue json_value(Jsonb *json);
extern Jsonb *json_with(Jsonb *object, const char *key, JsonbValue value);
extern Jsonb *json_without(Jsonb *object, const char *key);
extern Jsonb *json_merged(Jsonb *first, Jsonb *second);
extern Jsonb *json_appended(Jsonb *array, Jsonb *element);

typedef struct JsonMember
{
	const char *key;
	JsonbValue value;
	bool lasting; /* see JsonBuffer */
} JsonMember;

/* Of two members with one key, the later stands. */
extern Jsonb *json_object_of(const JsonMember *members, int count);
extern Jsonb *json_object_of_pairs(const JsonbValue *items, int count);
extern Jsonb *json_array_of(const JsonbValue *elements, int count);

/*
 * Room for a series of objects that have large members in common, and copy those only once.  Such
 * a member is marked as lasting, which promises that its address stands for the same bytes until
 * the buffer's "placed" is zeroed.  Each object is valid until the next is made.
 */
typedef struct JsonBuffer
{
	MemoryContext context;
	char *bytes;
	size_t size;
	struct
	{
		const char *from;
		char *to;
	} placed[2];
} JsonBuffer;

extern Jsonb *json_object_in(JsonBuffer *buffer, const JsonMember *members, int count);

#endif
