#include "postgres.h"

#include "saga/answer.h"
#include "util/json.h"
#include "util/json_repair.h"
#include "util/text.h"

/* As application/json, text/json and application/hal+json do. */
static bool
names_json(const char *content_type)
{
	const char *type = text_trim(pnstrdup(content_type, strcspn(content_type, ";")));
	const char *end = type + Max((int) strlen(type) - (int) strlen("/json"), 0);

	return pg_strcasecmp(end, "/json") == 0 || pg_strcasecmp(end, "+json") == 0;
}

void
answer_read(Ending *ending, const char *bytes, size_t size, const char *content_type)
{
	Assert(ending->kind == EVENT_SUCCEEDED);
	if ((ending->result = json_try_parse(bytes, size)))
		return;

	RepairedJson repaired = json_repair(bytes, size, GetDatabaseEncoding());

	if ((ending->result = json_try_parse(repaired.utf8, repaired.size)))
	{
		if (repaired.substitute)
			ending->detail =
				psprintf("the answer has characters that jsonb cannot hold, which became %s",
						 repaired.substitute);
	}
	else if (!content_type || !names_json(content_type))
	{
		if (!(ending->result = json_try_string(bytes, size)))
			ending->detail = "the answer is not UTF-8 text, so the result is null";
	}
	else if (*text_trim(repaired.utf8))
	{
		/* Later steps would take a missing result for a "no". */
		ending->kind = EVENT_UNKNOWN;
		ending->detail = "the answer claims to be JSON, but is not valid JSON that jsonb can hold";
	}
}
