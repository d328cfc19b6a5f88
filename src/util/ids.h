/* The UUIDs that name messages, sagas and global transactions. */
#ifndef UTIL_IDS_H
#define UTIL_IDS_H

#include "utils/uuid.h"

#define UUID_TEXT_SIZE 37

extern char *uuid_text(const pg_uuid_t *uuid);
extern void uuid_to_text(const pg_uuid_t *uuid, char text[UUID_TEXT_SIZE]);

static inline bool
uuids_equal(const pg_uuid_t *a, const pg_uuid_t *b)
{
	return memcmp(a, b, UUID_LEN) == 0;
}

/* For qsort() and bsearch(). */
static inline int
uuids_compare(const void *a, const void *b)
{
	return memcmp(a, b, UUID_LEN);
}

#endif
