/* Headers are a JSON object of strings, numbers and booleans; a null value is no header. */
#ifndef LOG_HEADERS_H
#define LOG_HEADERS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Header
{
	const char *name;
	const char *value; /* in UTF-8, without space around it */
} Header;

extern void headers_check(Jsonb *headers);
extern List *headers_list(Jsonb *headers);
extern const char *headers_value_text(const JsonbValue *value);
extern const Header *headers_find(List *headers, const char *name);

#endif
