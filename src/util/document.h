/*
 * A JSON object for paths to read, which is parsed only as far as they need.
 *
 * A path's Selection is the members that it can reach: for `$.payload.total > $.headers.limit`,
 * those two.  The path gives the same on an excerpt with only those members as on the whole.  A
 * path that is nothing but names, such as $.payload.total, usually needs no excerpt either.
 *
 * A document keeps its excerpts, so paths with equal selections share one.  It must not outlive the
 * memory context in which it is read.
 */
#ifndef UTIL_DOCUMENT_H
#define UTIL_DOCUMENT_H

#include "nodes/pg_list.h"

#include "util/json_slice.h"

/* It is still text if text.start is set. */
typedef struct DocumentValue
{
	JsonSlice text;
	JsonbValue parsed;
} DocumentValue;

typedef struct DocumentSource
{
	const char *const *names; /* of all the members that it can have; ends with NULL */

	/* Takes an index into the names, and a zeroed value.  False if this one lacks the member. */
	bool (*read_member)(const void *object, int member, DocumentValue *value);
} DocumentSource;

/* It has either the whole, or a source and its object. */
typedef struct Document
{
	Jsonb *whole;
	const DocumentSource *source;
	const void *object;
	List *excerpts;
	bool limited;        /* a path has only so much time: see path_limit.h */
	const char *reading; /* the path that is being evaluated, for an error that does not name it */
} Document;

typedef struct Selection Selection;

typedef enum Lookup
{
	LOOKUP_FOUND,
	LOOKUP_MISSING,
	LOOKUP_NEEDS_JSONPATH,
} Lookup;

extern Selection *selection_make(Datum path);
extern bool selection_has(const Selection *selection, const char *member);
extern bool selection_equal(const Selection *a, const Selection *b);

/* Refuses a path that begins with a name that is not among the members, which end with NULL. */
extern void selection_check(const Selection *selection, const char *source,
							const char *const *members);

extern Lookup document_look_up(Document *document, const Selection *selection,
							   DocumentValue *value);

extern Jsonb *document_whole(const Document *document);

/* Calls the function with the excerpt for a path's selection. */
typedef void (*PathEvaluator)(Jsonb *excerpt, void *arg);
extern void document_evaluate(Document *document, const Selection *selection,
							  PathEvaluator evaluate, void *arg);

static inline JsonbValue
document_value_parse(const DocumentValue *value)
{
	return value->text.start ? json_slice_parse(value->text) : value->parsed;
}

static inline bool
document_value_is_null(const DocumentValue *value)
{
	return value->text.start ? json_slice_begins_with(value->text, 'n')
							 : value->parsed.type == jbvNull;
}

#endif
