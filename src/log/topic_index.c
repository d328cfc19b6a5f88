#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "log/topic_index.h"

/* Topics may have ids in them, so the cache starts afresh when it has grown to this. */
#define MAX_CACHE_BYTES ((size_t) 8 * 1024 * 1024)

typedef struct Entry
{
	char topic[MAX_TOPIC_SIZE + 1];
	List *owners;
} Entry;

struct TopicIndex
{
	MemoryContext context;
	HTAB *exact;            /* of filters with no wildcard */
	List *wildcard_filters; /* of the others; the next is in step with it */
	List *wildcard_owners;
	MemoryContext cache_context;
	HTAB *cache;
};

static HTAB *
create_table(MemoryContext context)
{
	HASHCTL layout = {.keysize = MAX_TOPIC_SIZE + 1, .entrysize = sizeof(Entry), .hcxt = context};

	return hash_create("topics", 16, &layout, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
}

TopicIndex *
topic_index_create(MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(parent, "topic index", ALLOCSET_DEFAULT_SIZES);
	TopicIndex *index = MemoryContextAllocZero(context, sizeof(TopicIndex));

	index->context = context;
	index->exact = create_table(context);
	index->cache_context = AllocSetContextCreate(context, "topic cache", ALLOCSET_DEFAULT_SIZES);
	index->cache = create_table(index->cache_context);
	return index;
}

static bool
has_wildcard(const Filter *filter)
{
	ListCell *cell;

	foreach(cell, filter->patterns)
		if (strchr(lfirst(cell), '*'))
			return true;
	return false;
}

static void
add_exact(TopicIndex *index, const char *topic, void *owner)
{
	bool found;
	Entry *entry = hash_search(index->exact, topic, HASH_ENTER, &found);

	if (!found || llast(entry->owners) != owner)
		entry->owners = lappend(found ? entry->owners : NIL, owner);
}

void
topic_index_add(TopicIndex *index, const Filter *filter, void *owner)
{
	MemoryContext caller = MemoryContextSwitchTo(index->context);
	ListCell *cell;

	Assert(hash_get_num_entries(index->cache) == 0);
	if (has_wildcard(filter))
	{
		index->wildcard_filters = lappend(index->wildcard_filters, unconstify(Filter *, filter));
		index->wildcard_owners = lappend(index->wildcard_owners, owner);
	}
	else
		foreach(cell, filter->patterns)
			add_exact(index, lfirst(cell), owner);
	MemoryContextSwitchTo(caller);
}

static List *
find_owners(TopicIndex *index, const char *topic)
{
	MemoryContext caller = MemoryContextSwitchTo(index->cache_context);
	Entry *exact = hash_search(index->exact, topic, HASH_FIND, NULL);
	List *owners = exact ? list_copy(exact->owners) : NIL;
	ListCell *filter;
	ListCell *owner;

	forboth(filter, index->wildcard_filters, owner, index->wildcard_owners)
		if (filter_takes_topic(lfirst(filter), topic))
			owners = lappend(owners, lfirst(owner));
	MemoryContextSwitchTo(caller);
	return owners;
}

List *
topic_index_find(TopicIndex *index, Datum topic)
{
	char name[MAX_TOPIC_SIZE + 1];

	text_to_cstring_buffer(DatumGetTextPP(topic), name, sizeof(name));

	Entry *entry = hash_search(index->cache, name, HASH_FIND, NULL);

	if (entry)
		return entry->owners;
	if (MemoryContextMemAllocated(index->cache_context, true) > MAX_CACHE_BYTES)
	{
		MemoryContextReset(index->cache_context);
		index->cache = create_table(index->cache_context);
	}

	List *owners = find_owners(index, name);

	((Entry *) hash_search(index->cache, name, HASH_ENTER, NULL))->owners = owners;
	return owners;
}

void
topic_index_destroy(TopicIndex *index)
{
	MemoryContextDelete(index->context);
}
