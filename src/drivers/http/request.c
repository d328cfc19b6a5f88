#include "postgres.h"

#include "miscadmin.h"
#include "utils/formatting.h"
#include "utils/memutils.h"

#include "drivers/http/headers.h"
#include "drivers/http/request.h"
#include "drivers/http/success.h"
#include "util/arguments.h"
#include "util/json.h"
#include "util/text.h"

/* Common servers take no longer request line. */
#define MAX_PATH_SIZE 8192

const Option request_options[] = {
	{"method", OPTION_TEXT, offsetof(RequestFields, method)},
	{"path", OPTION_TEXT, offsetof(RequestFields, path)},
	{"query", OPTION_OBJECT, offsetof(RequestFields, query)},
	{"headers", OPTION_OBJECT, offsetof(RequestFields, headers)},
	{"body", OPTION_ANY, offsetof(RequestFields, body)},
	{"encoding", OPTION_TEXT, offsetof(RequestFields, encoding)},
	{"success_when", OPTION_TEXT, offsetof(RequestFields, success_when)},
	{NULL},
};

static const char *const methods[] = {"post", "get", "put", "patch", "delete", NULL};

/* By BodyEncoding. */
static const char *const encodings[] = {"json", "form", "text", NULL};
static const char *const content_types[] = {"application/json", "application/x-www-form-urlencoded",
											"text/plain; charset=utf-8"};

static void
check_path(const char *literal, const char *shown)
{
	char *lower = asc_tolower(literal, strlen(literal));

	for (const char *c = literal; *c; c++)
		if (*c <= ' ' || *c > '~' || *c == '#' || *c == '\\')
			refuse(errmsg("invalid path \"%s\"", shown),
				   errhint("Percent-encode spaces, \"#\" and all that is not ASCII."));
	if (strstr(literal, "..") || strstr(lower, "%2e") || strstr(literal, "://"))
		refuse(errmsg("invalid path \"%s\"", shown),
			   errdetail("A path is added to the sink's URL, and must stay below it."));
}

static const char *
with_leading_slash(const char *path)
{
	return *path == '/' ? path : psprintf("/%s", path);
}

const char *
request_check_literal_path(const char *path)
{
	check_path(path, path);
	return with_leading_slash(path);
}

/* Some servers decode a path before they resolve its dots, so an encoded slash ends a segment. */
static bool
has_dot_segment(const char *path)
{
	if (!strstr(path, "/.") && !strstr(path, "%2F.") && !strstr(path, "%5C.") &&
		!strstr(path, ";."))
		return false;

	char *segments = psprintf("%.*s/", (int) strcspn(path, "?"), path);

	segments = text_replace(text_replace(segments, "%2F", "/"), "%5C", "/");
	segments = text_replace(segments, ";", "/");
	return strstr(segments, "/./") || strstr(segments, "/../");
}

static const Template *
compile_path(const char *source, List **placeholders)
{
	List *own = NIL;
	const Template *path = template_compile_text(with_leading_slash(source), &own);
	ListCell *cell;

	check_path(template_outline(path, "x"), source);
	if (has_dot_segment(template_outline(path, "x")))
		refuse(errmsg("invalid path \"%s\"", source), errdetail("No segment can be a dot."));
	foreach(cell, own)
	{
		const Placeholder *placeholder = lfirst(cell);
		const char *escape = strrchr(placeholder->before, '%');

		if (placeholder->optional)
			refuse(errmsg("a placeholder in a path cannot be optional"),
				   errhint("Put an optional value in \"query\"."));
		if (escape && strlen(escape) < strlen("%00"))
			refuse(errmsg("invalid path \"%s\"", source),
				   errdetail("A value would complete the percent sign before it."));
	}
	*placeholders = list_concat(*placeholders, own);
	return path;
}

static const Template *
compile_object(Jsonb *object, List **placeholders)
{
	JsonbValue value = json_value(object);

	return object ? template_compile(&value, placeholders) : NULL;
}

static void
check_body(const JsonbValue *body, BodyEncoding encoding)
{
	bool is_string = body && body->type == jbvString;

	if (encoding == ENCODING_TEXT && !is_string)
		refuse(errmsg("encoding \"text\" needs a string as the \"body\""));
	if (encoding == ENCODING_FORM && body && !json_is_object(body) &&
		!(is_string && strncmp(json_scalar_text(body), "{$", 2) == 0))
		refuse(errmsg("encoding \"form\" needs an object as the \"body\""));
}

RequestTemplate *
request_compile(const RequestFields *fields, List **placeholders)
{
	RequestTemplate *request = palloc0(sizeof(RequestTemplate));
	int method = fields->method ? options_choose("method", fields->method, methods) : 0;

	if (method > 0)
		request->method = asc_toupper(methods[method], strlen(methods[method]));
	if (fields->encoding)
		request->encoding = options_choose("encoding", fields->encoding, encodings);
	if (fields->headers)
		http_headers_check(fields->headers);
	check_body(fields->body, request->encoding);
	request->path = fields->path ? compile_path(fields->path, placeholders) : NULL;
	request->query = compile_object(fields->query, placeholders);
	request->headers = compile_object(fields->headers, placeholders);
	request->body = template_compile(fields->body, placeholders);
	if (fields->success_when)
		request->success_when =
			success_fold_header_names(template_compile_path(fields->success_when));
	return request;
}

/* libcurl's encoder takes no more than 8 MB, and a body can be longer. */
static void
append_escaped(StringInfo out, const char *text, bool in_url)
{
	static const char digits[] = "0123456789ABCDEF";
	const char *utf8 = text_to_utf8(text);

	enlargeStringInfo(out, (int) Min(3 * strlen(utf8), MaxAllocSize));

	char *end = out->data + out->len;

	for (unsigned char c; (c = *utf8++);)
		if (!IS_HIGHBIT_SET(c) && (isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~'))
			*end++ = (char) c;
		else if (c == ' ' && !in_url)
			*end++ = '+';
		else
		{
			*end++ = '%';
			*end++ = digits[c >> 4];
			*end++ = digits[c & 0xf];
		}
	*end = '\0';
	out->len = (int) (end - out->data);
}

/* An empty segment would turn a request for one thing into a request for its whole collection. */
static void
encode_in_path(StringInfo out, const JsonbValue *value, const Placeholder *from, const void *arg)
{
	bool in_query = strchr(out->data, '?') != NULL;
	const char *text = value->type == jbvBinary ? NULL : template_value_text(value);

	if (!text || (!*text && !in_query))
		refuse(errmsg("the value at %s is %s, and cannot be part of a path", from->source,
					  text ? "empty" : "an array or an object"));
	append_escaped(out, text, true);
	if (!in_query && strchr(text, '.') && has_dot_segment(out->data))
		refuse(errmsg("the value at %s would make a path segment of dots", from->source));
}

typedef struct FormWriter
{
	StringInfoData out;
	StringInfoData name; /* of the field that is being written, encoded */
	bool in_url;         /* where brackets must be encoded too */
} FormWriter;

static void write_fields(FormWriter *form, JsonbContainer *container, bool nested);

static void
write_field(FormWriter *form, const char *name, bool nested, const JsonbValue *value)
{
	int outer_length = form->name.len;

	if (nested)
		appendStringInfoString(&form->name, form->in_url ? "%5B" : "[");
	append_escaped(&form->name, name, form->in_url);
	if (nested)
		appendStringInfoString(&form->name, form->in_url ? "%5D" : "]");
	if (value->type == jbvBinary)
		write_fields(form, value->val.binary.data, true);
	else if (value->type != jbvNull)
	{
		char *text = template_value_text(value);

		appendStringInfo(&form->out, "%s%s=", form->out.len > 0 ? "&" : "", form->name.data);
		append_escaped(&form->out, text, form->in_url);
		template_check_size(form->out.len);
		pfree(text);
	}
	form->name.len = outer_length;
	form->name.data[outer_length] = '\0';
}

static void
write_fields(FormWriter *form, JsonbContainer *container, bool nested)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	char number[MAXINT8LEN + 1];
	const char *name = number;
	JsonbIteratorToken token;
	JsonbValue value;
	int index = 0;

	check_stack_depth();
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = json_scalar_text(&value);
		if (token == WJB_ELEM)
			pg_ltoa(index++, number);
		if (token == WJB_VALUE || token == WJB_ELEM)
			write_field(form, name, nested, &value);
	}
}

static const char *
form_text(Jsonb *fields, bool in_url)
{
	FormWriter form = {.in_url = in_url};

	if (!fields)
		return "";
	if (!JB_ROOT_IS_OBJECT(fields))
		refuse(errmsg("the body of a form is not an object"));
	initStringInfo(&form.out);
	initStringInfo(&form.name);
	write_fields(&form, &fields->root, false);
	return form.out.data;
}

const char *
request_render_path(const RequestTemplate *request, Document *context)
{
	const char *path =
		request->path ? template_render_text_on(request->path, context, encode_in_path, NULL) : "";
	const char *query =
		request->query
			? form_text(template_render_on(request->query, context, NULL_IS_MISSING), true)
			: "";

	if (*query)
		path = psprintf("%s%c%s", path, strchr(path, '?') ? '&' : '?', query);
	if (strlen(path) > MAX_PATH_SIZE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the path and query are longer than %d bytes", MAX_PATH_SIZE));

	/* Here a value's dot could have met one of the template's. */
	if (has_dot_segment(path))
		refuse(errmsg("a value would make a path segment of dots"));
	return *path ? path : NULL;
}

Jsonb *
request_render_headers(const RequestTemplate *request, Document *context)
{
	Jsonb *headers =
		request->headers ? template_render_on(request->headers, context, NULL_IS_MISSING) : NULL;

	if (headers)
		headers_check(headers);
	return headers;
}

const char *
request_render_body(const RequestTemplate *request, Document *context)
{
	List *placeholders = NIL;
	const Template *body =
		request->body ? request->body : template_compile_text("{$}", &placeholders);
	const char *text;

	if (request->encoding == ENCODING_TEXT)
		text = template_render_text_on(body, context, NULL, NULL);
	else if (request->encoding == ENCODING_FORM)
		text = form_text(template_render_on(body, context, NULL_IS_MISSING), false);
	else if (!(text = template_render_json(body, context)))
		text = "null";
	text = text ? text_to_utf8(text) : "";
	template_check_size(strlen(text));
	return text;
}

const char *
request_content_type(const RequestTemplate *request)
{
	return content_types[request->encoding];
}

bool
request_has_body(const RequestTemplate *request)
{
	return request->body || !request->method ||
		   (strcmp(request->method, "GET") != 0 && strcmp(request->method, "DELETE") != 0);
}

RenderedRequest
request_render(const RequestTemplate *request, Jsonb *argument)
{
	Document context = {argument};
	RenderedRequest rendered = {request_render_path(request, &context)};

	rendered.headers = request_render_headers(request, &context);
	if (!request_has_body(request))
		return rendered;

	bool has_type = headers_find(headers_list(rendered.headers), "content-type") != NULL;

	if (request->encoding == ENCODING_JSON && !has_type)
		rendered.body = request->body ? BODY_JSON : BODY_DEFAULT;
	else
		rendered.body = BODY_BYTES;
	if (rendered.body == BODY_BYTES && !has_type)
		rendered.headers =
			json_with(rendered.headers, "content-type", json_string(request_content_type(request)));
	if (rendered.body != BODY_DEFAULT)
		rendered.bytes = request_render_body(request, &context);
	return rendered;
}
