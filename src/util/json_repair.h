/* Makes JSON from other programs readable by PostgreSQL, which is stricter than they are. */
#ifndef UTIL_JSON_REPAIR_H
#define UTIL_JSON_REPAIR_H

typedef struct RepairedJson
{
	char *utf8;
	size_t size;
	const char
		*substitute; /* for a log: what stands in for lost characters; NULL if none is lost */
} RepairedJson;

/*
 * Takes UTF-8, or UTF-16 with a byte-order mark, and drops the mark.  U+FFFD replaces zeros, halves
 * of surrogate pairs, bytes that are no character, and characters that the given server encoding
 * lacks; "?" does so where it lacks U+FFFD too.  The syntax is not checked.
 *
 * An encoding other than UTF8 and SQL_ASCII needs a transaction.
 */
extern RepairedJson json_repair(const char *bytes, size_t size, int encoding);

#endif
