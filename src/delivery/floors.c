#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "delivery/floors.h"

#define MOST_FLOORS 4096

typedef struct Floor
{
	const char *key;
	int64 position;
	char status;
} Floor;

#define SH_PREFIX floor_table
#define SH_ELEMENT_TYPE Floor
#define SH_KEY_TYPE const char *
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key), (int) strlen(key))
#define SH_EQUAL(table, a, b) (strcmp(a, b) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static Floor *
find(const Sink *sink, const char *key)
{
	return key && sink->floors ? floor_table_lookup(sink->floors, key) : NULL;
}

int64
floors_get(const Sink *sink, const char *key)
{
	const Floor *floor = find(sink, key);

	return floor ? floor->position : NO_FLOOR;
}

/* The position must be that of the key's first row, with every verdict recorded. */
void
floors_set(Sink *sink, const char *key, int64 position)
{
	Floor *floor = find(sink, key);
	bool found;

	Assert(sink->parking.verdicts == NIL);
	if (!floor)
	{
		if (sink->floors && sink->floors->members >= MOST_FLOORS)
			floors_forget(sink);
		if (!sink->floors)
			sink->floors = floor_table_create(
				AllocSetContextCreate(sink->context, "floors", ALLOCSET_SMALL_SIZES), 8, NULL);
		floor =
			floor_table_insert(sink->floors, MemoryContextStrdup(sink->floors->ctx, key), &found);
	}
	floor->position = position;
}

/* For a message that is about to get a row, or have it changed.  Returns the key's floor. */
int64
floors_lower(Sink *sink, const char *key, int64 position)
{
	Floor *floor = find(sink, key);

	if (floor)
		floor->position = Min(floor->position, position);
	return floor ? floor->position : NO_FLOOR;
}

void
floors_forget(Sink *sink)
{
	if (sink->floors)
		MemoryContextDelete(sink->floors->ctx);
	sink->floors = NULL;
}
