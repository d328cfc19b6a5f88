#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonpath.h"

#include "util/arguments.h"
#include "util/compat.h"
#include "util/json.h"
#include "util/json_text.h"
#include "util/settings.h"
#include "util/template.h"
#include "util/text.h"

typedef enum TemplateKind
{
	TEMPLATE_CONSTANT,
	TEMPLATE_TEXT,
	TEMPLATE_ARRAY,
	TEMPLATE_OBJECT,
} TemplateKind;

struct Template
{
	TemplateKind kind;
	const char *name;    /* if it is a member of an object */
	JsonbValue constant; /* a number, a boolean or null */
	List *parts;         /* of text: Placeholder.  Of an array or an object: Template. */
	const char *tail;    /* of text: what follows the last placeholder */
};

typedef struct Renderer
{
	Jsonb *context;
	NullRule nulls;
	size_t size; /* so far: a short template can name a large value many times */
} Renderer;

/* The first of the characters outside jsonpath's strings, or else the end. */
static const char *
find_unquoted(const char *at, const char *characters)
{
	for (bool quoted = false; *at && (quoted || !strchr(characters, *at)); at++)
		if (*at == '"')
			quoted = !quoted;
		else if (*at == '\\' && at[1])
			at++;
	return at;
}

/* Nothing gives variables a value, so a path with one could only fail when it is needed. */
Datum
template_compile_path(const char *source)
{
	Datum path = DirectFunctionCall1(jsonpath_in, CStringGetDatum(source));
	const char *printed = DatumGetCString(DirectFunctionCall1(jsonpath_out, path));

	for (const char *at = printed; *(at = find_unquoted(at, "$")); at++)
		if (at[1] == '"')
			refuse(errmsg("path \"%s\" has a variable", source),
				   errhint("A dot follows the dollar sign, as in $.input.total."));
	return path;
}

/* The name in a path that begins as $.first.second does, counted from 0; NULL if it has none. */
const char *
template_path_key(Datum path, int depth)
{
	JsonPathItem item;

	jspInit(&item, DatumGetJsonPathP(path));
	if (item.type != jpiRoot)
		return NULL;
	for (int i = 0; i <= depth; i++)
	{
		JsonPathItem next;

		if (!jspGetNext(&item, &next) || next.type != jpiKey)
			return NULL;
		item = next;
	}
	return jspGetString(&item, NULL);
}

/* A path can have braces of its own, as in $.**{2}. */
static const char *
find_closing_brace(const char *opening)
{
	int depth = 0;

	for (const char *at = opening; *(at = find_unquoted(at, "{}")); at++)
	{
		depth += *at == '{' ? 1 : -1;
		if (depth == 0)
			return at;
	}
	refuse(errmsg("placeholder \"%s\" has no closing brace", text_clip(opening, NAMEDATALEN)),
		   errhint("Write {{$ for a literal {$."));
}

static void
name_placeholder(void *source)
{
	errcontext("placeholder {%s}", (const char *) source);
}

static Placeholder *
compile_placeholder(const char *before, const char *inside, size_t length)
{
	char *source = text_trim(pnstrdup(inside, length));
	char *last = source + strlen(source) - 1;
	Placeholder *placeholder = palloc(sizeof(Placeholder));
	ErrorContextCallback place = {error_context_stack, name_placeholder, source};

	*placeholder = (Placeholder){before, source, .optional = *last == '?'};
	if (placeholder->optional)
		*last = '\0';
	error_context_stack = &place;
	placeholder->path = template_compile_path(source);
	error_context_stack = place.previous;
	return placeholder;
}

Template *
template_compile_text(const char *source, List **placeholders)
{
	Template *template = palloc(sizeof(Template));
	StringInfoData literal;

	*template = (Template){TEMPLATE_TEXT};
	initStringInfo(&literal);
	for (const char *at = source; *at; at++)
		if (strncmp(at, "{{$", 3) == 0)
			appendStringInfoChar(&literal, *++at);
		else if (strncmp(at, "{$", 2) == 0)
		{
			const char *end = find_closing_brace(at);

			template->parts = lappend(
				template->parts, compile_placeholder(pstrdup(literal.data), at + 1, end - at - 1));
			resetStringInfo(&literal);
			at = end;
		}
		else
			appendStringInfoChar(&literal, *at);
	template->tail = pstrdup(literal.data);
	pfree(literal.data);
	*placeholders = list_concat(*placeholders, template->parts);
	return template;
}

static const char *
compile_name(const JsonbValue *key)
{
	List *placeholders = NIL;
	const Template *name = template_compile_text(json_scalar_text(key), &placeholders);

	if (placeholders != NIL)
		refuse(errmsg("the name \"%s\" has a placeholder", json_scalar_text(key)),
			   errdetail("Only values can have placeholders."));
	return name->tail;
}

/* The template points into the source. */
Template *
template_compile(const JsonbValue *source, List **placeholders)
{
	check_stack_depth();
	if (!source)
		return NULL;
	if (source->type == jbvString)
		return template_compile_text(json_scalar_text(source), placeholders);

	Template *template = palloc(sizeof(Template));

	*template = (Template){TEMPLATE_CONSTANT, .constant = *source};
	if (source->type != jbvBinary)
		return template;

	JsonbIterator *iterator = JsonbIteratorInit(source->val.binary.data);
	const char *name = NULL;
	JsonbIteratorToken token;
	JsonbValue value;

	template->kind = json_is_object(source) ? TEMPLATE_OBJECT : TEMPLATE_ARRAY;
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_KEY)
			name = compile_name(&value);
		else if (token == WJB_VALUE || token == WJB_ELEM)
		{
			Template *part = template_compile(&value, placeholders);

			part->name = name;
			template->parts = lappend(template->parts, part);
		}
	return template;
}

char *
template_outline(const Template *template, const char *stand_in)
{
	StringInfoData out;
	ListCell *cell;

	Assert(template->kind == TEMPLATE_TEXT);
	initStringInfo(&out);
	foreach(cell, template->parts)
		appendStringInfo(&out, "%s%s", ((Placeholder *) lfirst(cell))->before, stand_in);
	appendStringInfoString(&out, template->tail);
	return out.data;
}

void
template_check_size(size_t size)
{
	if (size > (size_t) setting_max_payload_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the rendered template is larger than %d bytes", setting_max_payload_size));
}

/* A string as it is, and anything else as JSON, in which 10.50 keeps its zero. */
char *
template_value_text(const JsonbValue *value)
{
	StringInfoData out;

	if (value->type == jbvString)
		return json_scalar_text(value);
	initStringInfo(&out);
	json_write_text(&out, JsonbValueToJsonb(unconstify(JsonbValue *, value)), NUMBERS_AS_GIVEN,
					setting_max_payload_size);
	template_check_size(out.len);
	return out.data;
}

static Jsonb *
find_matches(Datum path, Jsonb *context)
{
	return DatumGetJsonbP(DirectFunctionCall4(jsonb_path_query_array, JsonbPGetDatum(context), path,
											  JsonbPGetDatum(json_object_of(NULL, 0)),
											  BoolGetDatum(false)));
}

/* A path that is no predicate counts as true if it finds anything but false or null. */
bool
template_condition_holds(const char *option, Datum condition, Jsonb *context)
{
	JsonbValue *first = getIthJsonbValueFromContainer(&find_matches(condition, context)->root, 0);
	JsonPathItem outermost;

	/* To take it for false would be to guess. */
	jspInit(&outermost, DatumGetJsonPathP(condition));
	if (first && first->type == jbvNull && outermost.type != jpiRoot)
		refuse(errmsg("\"%s\" is neither true nor false; it may compare values of different types",
					  option));
	return first && first->type != jbvNull && (first->type != jbvBool || first->val.boolean);
}

/* NULL if the value is optional and missing. */
static JsonbValue *
look_up(Renderer *renderer, const Placeholder *placeholder, NullRule nulls)
{
	Jsonb *matches = find_matches(placeholder->path, renderer->context);
	JsonbValue *value = getIthJsonbValueFromContainer(&matches->root, 0);

	template_check_size(renderer->size += VARSIZE(matches));
	if (JB_ROOT_COUNT(matches) > 1)
		refuse(errmsg("there is more than one value at %s", placeholder->source));
	if (value && (value->type != jbvNull || nulls == NULL_IS_VALUE))
		return value;
	if (!placeholder->optional)
		refuse(errmsg("there is no value at %s", placeholder->source));
	return NULL;
}

static char *
render_text(Renderer *renderer, const Template *template, TextEncoder encode)
{
	StringInfoData out;
	ListCell *cell;

	Assert(template->kind == TEMPLATE_TEXT);
	initStringInfo(&out);
	foreach(cell, template->parts)
	{
		const Placeholder *placeholder = lfirst(cell);
		const JsonbValue *value = look_up(renderer, placeholder, NULL_IS_MISSING);
		int length = out.len;

		if (!value)
			return NULL;
		appendStringInfoString(&out, placeholder->before);
		if (encode)
			encode(&out, value, placeholder);
		else
			appendStringInfoString(&out, template_value_text(value));

		/* A number can be far longer as text. */
		if (value->type != jbvString)
			template_check_size(renderer->size += out.len - length);
	}
	appendStringInfoString(&out, template->tail);
	return out.data;
}

char *
template_render_text(const Template *template, Jsonb *context, TextEncoder encode)
{
	return render_text(&(Renderer){context}, template, encode);
}

static JsonbValue *render_value(Renderer *renderer, const Template *template);

static JsonbValue *
render_string(Renderer *renderer, const Template *template)
{
	const Placeholder *only = list_length(template->parts) == 1 ? linitial(template->parts) : NULL;

	if (only && !*only->before && !*template->tail)
		return look_up(renderer, only, renderer->nulls);

	const char *text = template->parts ? render_text(renderer, template, NULL) : template->tail;
	JsonbValue *value = text ? palloc(sizeof(JsonbValue)) : NULL;

	if (value)
		*value = json_string(text);
	return value;
}

static JsonbValue *
render_container(Renderer *renderer, const Template *template)
{
	bool object = template->kind == TEMPLATE_OBJECT;
	JsonbParseState *state = NULL;
	JsonbValue *whole = palloc(sizeof(JsonbValue));
	ListCell *cell;

	pushJsonbValue(&state, object ? WJB_BEGIN_OBJECT : WJB_BEGIN_ARRAY, NULL);
	foreach(cell, template->parts)
	{
		const Template *part = lfirst(cell);
		JsonbValue *value = render_value(renderer, part);
		JsonbValue name = json_string(part->name);

		if (value && object)
			pushJsonbValue(&state, WJB_KEY, &name);
		if (value)
			pushJsonbValue(&state, object ? WJB_VALUE : WJB_ELEM, value);
	}
	*whole = json_value(
		JsonbValueToJsonb(pushJsonbValue(&state, object ? WJB_END_OBJECT : WJB_END_ARRAY, NULL)));
	return whole;
}

static JsonbValue *
render_value(Renderer *renderer, const Template *template)
{
	check_stack_depth();
	if (template->kind == TEMPLATE_CONSTANT)
		return unconstify(JsonbValue *, &template->constant);
	return template->kind == TEMPLATE_TEXT ? render_string(renderer, template)
										   : render_container(renderer, template);
}

Jsonb *
template_render(const Template *template, Jsonb *context, NullRule nulls)
{
	JsonbValue *value = render_value(&(Renderer){context, nulls}, template);

	if (!value)
		return NULL;

	Jsonb *json = JsonbValueToJsonb(value);

	template_check_size(VARSIZE(json));
	return json_check_nesting(json, "the rendered template", ERRCODE_PROGRAM_LIMIT_EXCEEDED);
}

/* The message can quote the context, as jsonpath's own errors do. */
const char *
template_try(void (*render)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	const char *volatile problem = NULL;

	PG_TRY();
	{
		render(arg);
	}
	PG_CATCH();
	{
		problem = json_forgive_bad_input(caller);
	}
	PG_END_TRY();
	return problem;
}
