#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "util/json.h"
#include "util/json_slice.h"

/* So many always fit an int64. */
#define MAX_QUICK_DIGITS 18

/* Each level of nesting reads and copies its contents again, so only small values are put together
 * here. */
#define MAX_QUICK_DEPTH 4
#define MAX_QUICK_SIZE 4096
#define FIRST_ROOM 16

/* Takes the opening quote, and returns what follows the closing one. */
static inline const char *
skip_string(const char *opening, const char *end)
{
	for (const char *at = opening + 1; (at = memchr(at, '"', end - at)); at++)
	{
		const char *escapes = at;

		while (escapes[-1] == '\\')
			escapes--;
		if ((at - escapes) % 2 == 0)
			return at + 1;
	}
	return end;
}

/* Returns the comma or bracket that follows the value. */
static inline const char *
skip_value(const char *at, const char *end)
{
	for (int depth = 0; at < end;)
	{
		char c = *at;

		if (c == '"')
		{
			at = skip_string(at, end);
			continue;
		}
		if (c == '{' || c == '[')
			depth++;
		else if (c == '}' || c == ']' ? --depth < 0 : c == ',' && depth == 0)
			break;
		at++;
	}
	return at;
}

static inline const char *
skip_separator(const char *at, const char *end)
{
	while (at < end && (*at == ',' || *at == ':' || *at == ' '))
		at++;
	return at;
}

/* The name has its quotes.  Before the first call the value must be zeroed. */
static inline bool
next_member(JsonSlice object, JsonSlice *name, JsonSlice *value)
{
	Assert(json_slice_begins_with(object, '{'));
	name->start = value->start ? skip_separator(value->end, object.end) : object.start + 1;
	if (name->start >= object.end || *name->start != '"')
		return false;
	name->end = skip_string(name->start, object.end);
	value->start = skip_separator(name->end, object.end);
	value->end = skip_value(value->start, object.end);
	return true;
}

bool
json_slice_member(JsonSlice object, const char *name, JsonSlice *value)
{
	size_t length = strlen(name);
	JsonSlice found;

	for (*value = (JsonSlice){0}; next_member(object, &found, value);)
		if ((size_t) json_slice_size(found) == length + 2 &&
			memcmp(found.start + 1, name, length) == 0)
			return true;
	return false;
}

bool
json_slice_next_element(JsonSlice array, JsonSlice *element)
{
	Assert(json_slice_begins_with(array, '['));
	element->start = skip_separator(element->start ? element->end : array.start + 1, array.end);
	element->end = skip_value(element->start, array.end);
	return element->end > element->start;
}

JsonbValue
json_slice_as_string(JsonSlice slice)
{
	int size = json_slice_size(slice);
	char *text = unconstify(char *, slice.start);

	if (GetDatabaseEncoding() != PG_UTF8)
		return json_string(pg_any_to_server(pnstrdup(text, size), size, PG_UTF8));
	return (JsonbValue){jbvString, .val.string = {size, text}};
}

static bool
read_whole_number(JsonSlice slice, int64 *number)
{
	if (json_slice_size(slice) == 0 || json_slice_size(slice) > MAX_QUICK_DIGITS)
		return false;
	*number = 0;
	for (const char *at = slice.start; at < slice.end; at++)
	{
		if (*at < '0' || *at > '9')
			return false;
		*number = *number * 10 + (*at - '0');
	}
	return true;
}

static JsonbValue parse_at_depth(JsonSlice slice, int depth);

/* Makes room for one more item in an array that began with FIRST_ROOM. */
static void *
with_room(void *items, int count, size_t item_size)
{
	return count >= FIRST_ROOM && (count & (count - 1)) == 0
			   ? repalloc(items, 2 * count * item_size)
			   : items;
}

static Jsonb *
parse_object(JsonSlice object, int depth)
{
	JsonbValue *items = palloc(FIRST_ROOM * sizeof(JsonbValue));
	JsonSlice name, value = {0};
	int count = 0;

	while (next_member(object, &name, &value))
	{
		items = with_room(items, count, sizeof(JsonbValue));
		items[count++] = parse_at_depth(name, depth);
		items[count++] = parse_at_depth(value, depth);
	}
	return json_object_of_pairs(items, count / 2);
}

static Jsonb *
parse_array(JsonSlice array, int depth)
{
	JsonbValue *elements = palloc(FIRST_ROOM * sizeof(JsonbValue));
	int count = 0;

	for (JsonSlice element = {0}; json_slice_next_element(array, &element);)
	{
		elements = with_room(elements, count, sizeof(JsonbValue));
		elements[count++] = parse_at_depth(element, depth);
	}
	return json_array_of(elements, count);
}

/* The server's parser takes a microsecond to start, which the commonest values can do without. */
static JsonbValue
parse_at_depth(JsonSlice slice, int depth)
{
	int size = json_slice_size(slice);
	int64 number;

	if (size >= 2 && *slice.start == '"' && !memchr(slice.start, '\\', size))
		return json_slice_as_string((JsonSlice){slice.start + 1, slice.end - 1});
	if (read_whole_number(slice, &number))
		return (JsonbValue){jbvNumeric, .val.numeric = int64_to_numeric(number)};
	if (json_slice_begins_with(slice, 't') || json_slice_begins_with(slice, 'f'))
		return (JsonbValue){jbvBool, .val.boolean = *slice.start == 't'};
	if (json_slice_begins_with(slice, 'n'))
		return (JsonbValue){jbvNull};
	if (depth < MAX_QUICK_DEPTH && size <= MAX_QUICK_SIZE && json_slice_begins_with(slice, '{'))
		return json_value(parse_object(slice, depth + 1));
	if (depth < MAX_QUICK_DEPTH && size <= MAX_QUICK_SIZE && json_slice_begins_with(slice, '['))
		return json_value(parse_array(slice, depth + 1));

	JsonbValue string = json_slice_as_string(slice);
	Datum text = CStringGetDatum(json_scalar_text(&string));

	if (size > 0 && (isdigit((unsigned char) *slice.start) || *slice.start == '-'))
		return (JsonbValue){
			jbvNumeric, .val.numeric = DatumGetNumeric(DirectFunctionCall3(
							numeric_in, text, ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)))};
	return json_value(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, text)));
}

JsonbValue
json_slice_parse(JsonSlice slice)
{
	return parse_at_depth(slice, 0);
}

Jsonb *
json_slice_to_jsonb(const text *payload)
{
	JsonbValue value =
		json_slice_parse(json_slice(VARDATA_ANY(payload), VARSIZE_ANY_EXHDR(payload)));

	/* A container is the root of a value that has just been made. */
	if (value.type == jbvBinary)
		return (Jsonb *) ((char *) value.val.binary.data - offsetof(Jsonb, root));
	return JsonbValueToJsonb(&value);
}
