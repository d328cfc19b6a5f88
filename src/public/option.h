/* Describes a struct's fields, so that a JSON object of options can be checked and read into it. */
#ifndef SAGA_OUTBOX_OPTION_H
#define SAGA_OUTBOX_OPTION_H

typedef enum OptionType
{
	OPTION_INTEGER,  /* int */
	OPTION_NUMBER,   /* double */
	OPTION_BOOLEAN,  /* bool */
	OPTION_DURATION, /* int64, in microseconds: from 1 ms to a year */
	OPTION_TEXT,     /* char *, trimmed, with no control characters */
	OPTION_CHOICE,   /* int, an index into choices */
	OPTION_OBJECT,   /* Jsonb * */
	OPTION_ANY,      /* JsonbValue * */
	OPTION_FUNCTION, /* char *: of this database, stored with its schema */
	OPTION_FILE,     /* char *: the path of a readable file, which only a superuser can give */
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
	bool one_connection; /* a sink that has it cannot be split among dispatchers */
	bool secret; /* no view shows it, and {"file": path} can stand for it or for its parts */
} Option;

#endif
