#include "postgres.h"

#include "log/headers.h"
#include "util/json.h"
#include "util/text.h"

/* Half of what common HTTP servers accept, leaving room for the sink's and the protocol's. */
#define MAX_HEADERS 64
#define MAX_HEADERS_SIZE 8192

/* RFC 9110's "token", the narrowest rule among the protocols. */
static const char name_characters[] =
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~";

static void
refuse_size(void)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("headers are too large"),
			errdetail("The limit is %d headers, with %d bytes of names and values in all.",
					  MAX_HEADERS, MAX_HEADERS_SIZE));
}

void
headers_check(Jsonb *headers)
{
	if (!JB_ROOT_IS_OBJECT(headers))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("headers must be a JSON object"));
	if (JB_ROOT_COUNT(headers) > MAX_HEADERS || VARSIZE(headers) > 2 * MAX_HEADERS_SIZE)
		refuse_size();

	JsonbIterator *iterator = JsonbIteratorInit(&headers->root);
	size_t size = 0;
	JsonbValue value;
	char *name;

	while (json_next_pair(&iterator, &name, &value))
	{
		char *text = json_scalar_text(&value);

		if (!*name || name[strspn(name, name_characters)])
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid header name \"%s\"", name),
					errdetail("A name has ASCII letters, digits and !#$%%&'*+-.^_`|~ only."));
		if (!text)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("header \"%s\" must be a string, number or boolean", name));
		size += strlen(name) + strlen(text);
		if (size > MAX_HEADERS_SIZE)
			refuse_size();
		text_check_label(psprintf("header \"%s\"", name), text, strlen(text), MAX_HEADERS_SIZE);
	}
}

/* A value as a Header has it, so that 5 and "5" are the same; NULL if it is no scalar. */
const char *
headers_value_text(const JsonbValue *value)
{
	char *text = json_scalar_text(value);

	return text ? text_to_utf8(text_trim(text)) : NULL;
}

/* A list of Header.  Takes NULL, or an object that has passed headers_check(). */
List *
headers_list(Jsonb *headers)
{
	JsonbIterator *iterator = headers ? JsonbIteratorInit(&headers->root) : NULL;
	List *list = NIL;
	JsonbValue value;
	char *name;

	while (json_next_pair(&iterator, &name, &value))
	{
		Header *header = palloc(sizeof(Header));

		*header = (Header){name, headers_value_text(&value)};
		list = lappend(list, header);
	}
	return list;
}

const Header *
headers_find(List *headers, const char *name)
{
	ListCell *cell;

	foreach(cell, headers)
		if (pg_strcasecmp(((Header *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}
