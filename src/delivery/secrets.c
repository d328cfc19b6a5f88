#include "postgres.h"

#include <sys/stat.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"

#include "delivery/secrets.h"
#include "util/json.h"
#include "util/text.h"

#define MAX_SECRET_SIZE 8192

typedef JsonbValue (*Replacer)(const char *path, void *arg);

/* NULL if the value is no reference. */
static const char *
referenced_path(const JsonbValue *value)
{
	if (!json_is_object(value) || JsonContainerSize(value->val.binary.data) != 1)
		return NULL;

	JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);
	JsonbValue path;
	char *name;

	if (!json_next_pair(&iterator, &name, &path) || path.type != jbvString ||
		strcmp(text_keyword(name), "file") != 0)
		return NULL;
	return text_trim(json_scalar_text(&path));
}

/* An option that takes an object is never a reference itself: a header may be named "file". */
static JsonbValue
replace_references(JsonbValue value, bool may_be_one, Replacer replace, void *arg)
{
	const char *path = may_be_one ? referenced_path(&value) : NULL;

	if (path)
		return replace(path, arg);
	if (value.type != jbvBinary)
		return value;
	check_stack_depth();

	JsonbIterator *iterator = JsonbIteratorInit(value.val.binary.data);
	JsonbParseState *state = NULL;
	JsonbValue *built = NULL;
	JsonbIteratorToken token;
	JsonbValue part;

	while ((token = JsonbIteratorNext(&iterator, &part, true)) != WJB_DONE)
	{
		if (token == WJB_VALUE || token == WJB_ELEM)
			part = replace_references(part, true, replace, arg);
		built = pushJsonbValue(&state, token, token < WJB_BEGIN_ARRAY ? &part : NULL);
	}
	return json_value(JsonbValueToJsonb(built));
}

/* Opening a pipe or a device could hold the dispatcher up. */
static JsonbValue
read_secret(const char *path, void *arg)
{
	char *bytes = palloc0(MAX_SECRET_SIZE + 1);
	struct stat status;

	if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > MAX_SECRET_SIZE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is not a regular file of at most %d bytes", path, MAX_SECRET_SIZE));

	FILE *file = AllocateFile(path, PG_BINARY_R);
	size_t size = file ? fread(bytes, 1, MAX_SECRET_SIZE, file) : 0;

	if (!file || ferror(file))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
	FreeFile(file);
	if (strlen(bytes) < size)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("file \"%s\" contains a zero byte", path));
	return json_string(text_trim(text_from_utf8(bytes)));
}

Jsonb *
secrets_resolve(Jsonb *options, const Option *table)
{
	for (const Option *option = table; option->name; option++)
	{
		JsonbValue *value = option->secret ? json_member(options, option->name) : NULL;

		if (value && value->type == jbvBinary)
			options = json_with(
				options, option->name,
				replace_references(*value, option->type != OPTION_OBJECT, read_secret, NULL));
	}
	return options;
}

Jsonb *
secrets_hide(Jsonb *options, const Option *table)
{
	for (const Option *option = table; option->name; option++)
		if (option->secret)
			options = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(options),
														 CStringGetTextDatum(option->name)));
	return options;
}

static JsonbValue
note_reference(const char *path, void *found)
{
	*(bool *) found = true;
	return json_string(NULL);
}

/* The first option that is for superusers or names a file of the server; NULL if there is none. */
const Option *
secrets_find_privileged(Jsonb *options, const Option *table)
{
	for (const Option *option = table; option->name; option++)
	{
		JsonbValue *value = json_member(options, option->name);
		bool privileged = option->superuser_only || option->type == OPTION_FILE;

		if (!value || value->type == jbvNull)
			continue;
		if (option->secret)
			(void) replace_references(*value, option->type != OPTION_OBJECT, note_reference,
									  &privileged);
		if (privileged)
			return option;
	}
	return NULL;
}
