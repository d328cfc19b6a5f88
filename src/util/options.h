/* Reads a JSON object of options into structs, by tables that describe them. */
#ifndef UTIL_OPTIONS_H
#define UTIL_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef enum OptionType
{
	OPTION_INTEGER,  /* int */
	OPTION_NUMBER,   /* double */
	OPTION_BOOLEAN,  /* bool */
	OPTION_DURATION, /* Duration, from 1 ms to a year */
	OPTION_TEXT,     /* char *, trimmed */
	OPTION_CHOICE,   /* int, an index into choices */
	OPTION_OBJECT,   /* Jsonb * */
	OPTION_ANY,      /* JsonbValue * */
	OPTION_FUNCTION, /* char *: of this database, stored with its schema */
} OptionType;

/* A table of these ends with an entry that has no name. */
typedef struct Option
{
	const char *name;
	OptionType type;
	uint32 offset;
	const char *fallback; /* as a user would write it; without one the field stays zero */
	double min;           /* of an integer or a number */
	double max;
	const char *const *choices; /* ends with NULL */
	bool required;
	bool superuser_only;
} Option;

typedef struct OptionGroup
{
	const Option *options;
	void *target;
} OptionGroup;

extern Jsonb *options_normalize(Jsonb *options);
extern void options_read(Jsonb *options, const OptionGroup *groups, int group_count);
extern void options_check_privileges(Jsonb *options, const Option *table, Oid role);
extern const Option *options_find_given(Jsonb *options, const Option *table, OptionType type);
extern int options_choose(const char *what, const char *word, const char *const *choices);

#endif
