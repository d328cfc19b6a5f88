#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"

#include "util/arguments.h"
#include "util/document.h"
#include "util/json.h"
#include "util/path.h"
#include "util/path_limit.h"
#include "util/text.h"

/* Below this, values are taken whole, which bounds the recursion. */
#define MAX_DEPTH 16

/* On less, a path with no pattern and no loop is too quick to be worth timing. */
#define LARGE_EXCERPT 1024

/* A member that is wanted: all of it, or else only the members listed. */
typedef struct Member
{
	const char *name;
	const char *utf8;
	bool whole;
	List *members;
} Member;

struct Selection
{
	Member root;
	bool only_names; /* the path is one chain of names, in lax mode */
	bool may_be_slow;
	uint32 hash;
};

typedef struct Excerpt
{
	const Selection *selection;
	Jsonb *json;
} Excerpt;

static Member *
find_member(const Member *parent, const char *name)
{
	ListCell *cell;

	foreach(cell, parent->members)
		if (strcmp(((Member *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* Takes what follows a dollar sign, and returns what follows the names.  An escape ends them too.
 */
static const char *
add_names(Selection *selection, const char *at)
{
	Member *member = &selection->root;

	for (int depth = 0; depth < MAX_DEPTH && strncmp(at, ".\"", 2) == 0; depth++)
	{
		size_t length = strcspn(at + 2, "\"\\");

		if (at[2 + length] != '"')
			break;

		char *name = pnstrdup(at + 2, length);
		Member *inner = find_member(member, name);

		if (!inner)
		{
			inner = palloc(sizeof(Member));
			*inner = (Member){name, text_to_utf8(name)};
			member->members = lappend(member->members, inner);
			selection->hash += hash_bytes((const unsigned char *) name, (int) length);
		}
		member = inner;
		at += length + strlen(".\"\"");
	}
	member->whole = true;
	return at;
}

/* PostgreSQL prints a path in one way, with every name in quotes, however it was written. */
Selection *
selection_make(Datum path)
{
	const char *printed = DatumGetCString(DirectFunctionCall1(jsonpath_out, path));
	Selection *selection = palloc0(sizeof(Selection));

	selection->may_be_slow = strstr(printed, "like_regex") || *path_find_unquoted(printed, "?*[");
	for (const char *at = printed; *(at = path_find_unquoted(at, "$"));)
	{
		bool is_first = at == printed;

		at = add_names(selection, at + 1);
		selection->only_names = is_first && !*at && !selection->root.whole;
	}
	return selection;
}

bool
selection_has(const Selection *selection, const char *member)
{
	return selection->root.whole || find_member(&selection->root, member);
}

/* A misspelling would otherwise show only when the path is needed, which can be late. */
void
selection_check(const Selection *selection, const char *source, const char *const *members)
{
	StringInfoData listed;
	int known = 0;

	initStringInfo(&listed);
	for (int i = 0; members[i]; i++)
	{
		appendStringInfo(&listed, "%s$.%s", i > 0 ? ", " : "", members[i]);
		known += find_member(&selection->root, members[i]) != NULL;
	}
	if (known < list_length(selection->root.members))
		refuse(errmsg("there can be no value at %s", source),
			   errhint("Begin with one of %s.", listed.data));
	pfree(listed.data);
}

static bool
want_the_same(const Member *a, const Member *b)
{
	ListCell *cell;

	if (!b || a->whole != b->whole || list_length(a->members) != list_length(b->members))
		return false;
	foreach(cell, a->members)
		if (!want_the_same(lfirst(cell), find_member(b, ((Member *) lfirst(cell))->name)))
			return false;
	return true;
}

bool
selection_equal(const Selection *a, const Selection *b)
{
	return a == b || (a->hash == b->hash && want_the_same(&a->root, &b->root));
}

static bool
read_member(const Document *document, const char *name, DocumentValue *value)
{
	const char *const *names = document->source->names;

	*value = (DocumentValue){0};
	for (int i = 0; names[i]; i++)
		if (*names[i] == *name && strcmp(names[i], name) == 0)
			return document->source->read_member(document->object, i, value);
	return false;
}

/* In lax mode a name also reaches into the elements of an array, which is left to jsonpath. */
Lookup
document_look_up(Document *document, const Selection *selection, DocumentValue *value)
{
	if (document->whole || !selection->only_names)
		return LOOKUP_NEEDS_JSONPATH;

	const Member *member = linitial(selection->root.members);

	if (!read_member(document, member->name, value))
		return LOOKUP_MISSING;
	while (member->members != NIL)
	{
		member = linitial(member->members);
		if (!json_slice_begins_with(value->text, '{'))
			return LOOKUP_NEEDS_JSONPATH;
		if (!json_slice_member(value->text, member->utf8, &value->text))
			return LOOKUP_MISSING;
	}
	return LOOKUP_FOUND;
}

static JsonbValue
excerpt_value(const Member *member, const DocumentValue *value)
{
	if (member->whole || !json_slice_begins_with(value->text, '{'))
		return document_value_parse(value);

	JsonMember *found = palloc(list_length(member->members) * sizeof(JsonMember));
	int count = 0;
	ListCell *cell;

	foreach(cell, member->members)
	{
		const Member *inner = lfirst(cell);
		DocumentValue part;

		if (json_slice_member(value->text, inner->utf8, &part.text))
			found[count++] = (JsonMember){inner->name, excerpt_value(inner, &part)};
	}
	return json_value(json_object_of(found, count));
}

static Jsonb *
make_excerpt(const Document *document, const Member *root)
{
	const char *const *names = document->source->names;
	int wanted = root->whole ? 0 : list_length(root->members);
	int count = 0;

	while (root->whole && names[wanted])
		wanted++;

	JsonMember *found = palloc(wanted * sizeof(JsonMember));

	for (int i = 0; i < wanted; i++)
	{
		const Member *member =
			root->whole ? &(Member){names[i], .whole = true} : list_nth(root->members, i);
		DocumentValue value;

		if (read_member(document, member->name, &value))
			found[count++] = (JsonMember){member->name, excerpt_value(member, &value)};
	}
	return json_object_of(found, count);
}

Jsonb *
document_whole(const Document *document)
{
	return document->whole ? document->whole : make_excerpt(document, &(Member){.whole = true});
}

static Jsonb *
find_excerpt(Document *document, const Selection *selection)
{
	ListCell *cell;

	if (document->whole)
		return document->whole;
	foreach(cell, document->excerpts)
		if (selection_equal(((Excerpt *) lfirst(cell))->selection, selection))
			return ((Excerpt *) lfirst(cell))->json;

	Excerpt *excerpt = palloc(sizeof(Excerpt));

	*excerpt = (Excerpt){selection, make_excerpt(document, &selection->root)};
	document->excerpts = lappend(document->excerpts, excerpt);
	return excerpt->json;
}

typedef struct Evaluation
{
	PathEvaluator evaluate;
	Jsonb *excerpt;
	void *arg;
} Evaluation;

static void
run_evaluation(void *arg)
{
	const Evaluation *evaluation = arg;

	evaluation->evaluate(evaluation->excerpt, evaluation->arg);
}

void
document_evaluate(Document *document, const Selection *selection, PathEvaluator evaluate, void *arg)
{
	Jsonb *excerpt = find_excerpt(document, selection);

	if (document->limited && (selection->may_be_slow || VARSIZE(excerpt) >= LARGE_EXCERPT))
		path_limit_run(run_evaluation, &(Evaluation){evaluate, excerpt, arg}, VARSIZE(excerpt));
	else
		evaluate(excerpt, arg);
}
