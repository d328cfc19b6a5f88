#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/varlena.h"

#include "util/text.h"

char *
text_trim(const char *string)
{
	while (scanner_isspace(*string))
		string++;

	size_t size = strlen(string);

	while (size > 0 && scanner_isspace(string[size - 1]))
		size--;
	return pnstrdup(string, size);
}

/* One spelling for " Max-Attempts", "max attempts" and "max_attempts". */
char *
text_keyword(const char *string)
{
	char *keyword = text_trim(string);

	for (char *c = keyword; *c; c++)
		*c = (char) (*c == '-' || *c == ' ' ? '_' : pg_ascii_tolower(*c));
	return keyword;
}

/* Refuses text that could not travel unchanged in a protocol header. */
void
text_check_label(const char *what, const char *bytes, size_t size, size_t max_size)
{
	if (size > max_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("%s is too long", what),
				errdetail("It has %zu bytes and the limit is %zu.", size, max_size));
	for (size_t i = 0; i < size; i++)
		if ((unsigned char) bytes[i] < ' ' || bytes[i] == '\x7f')
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s contains a line break or other control character", what),
					errdetail("Byte %zu is 0x%02x.", i + 1, bytes[i]));
	(void) pg_server_to_any(bytes, (int) size, PG_UTF8);
}

const char *
text_nearest(const char *word, List *candidates)
{
	int size = pg_mbcliplen(word, (int) strlen(word), NAMEDATALEN);
	const char *nearest = NULL;
	int least = PG_INT32_MAX;
	ListCell *cell;

	foreach(cell, candidates)
	{
		const char *candidate = lfirst(cell);
		int distance =
			varstr_levenshtein(word, size, candidate, (int) strlen(candidate), 1, 1, 2, true);

		if (distance < least)
		{
			least = distance;
			nearest = candidate;
		}
	}
	return nearest;
}

/* The text of a JSON string, number or boolean; NULL for anything else. */
char *
text_from_scalar(const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvString:
			return pnstrdup(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			return numeric_normalize(value->val.numeric);
		case jbvBool:
			return pstrdup(value->val.boolean ? "true" : "false");
		default:
			return NULL;
	}
}

/* Steps through the members of a JSON object, passing over those that are null. */
bool
jsonb_next_pair(JsonbIterator **iterator, char **key, JsonbValue *value)
{
	JsonbIteratorToken token;

	while ((token = JsonbIteratorNext(iterator, value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			*key = text_from_scalar(value);
		else if (token == WJB_VALUE && value->type != jbvNull)
			return true;
	}
	return false;
}
