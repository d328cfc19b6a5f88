#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "delivery/routes.h"

/* Topics may have ids in them, so the cache starts afresh when it has grown to this. */
#define MAX_CACHE_BYTES ((size_t) 8 * 1024 * 1024)

typedef struct Route
{
	char topic[MAX_TOPIC_SIZE + 1];
	List *subscriptions;
} Route;

static MemoryContext context;
static HTAB *routes;

void
routes_forget(void)
{
	if (routes)
		MemoryContextDelete(context);
	routes = NULL;
}

static List *
find_subscriptions(const char *topic)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	List *found = NIL;
	ListCell *cell;

	for (int i = 0; i < list_length(all_sinks); i++)
		foreach(cell, sink_at(i)->subscriptions)
			if (filter_takes_topic(&((Subscription *) lfirst(cell))->filter, topic))
				found = lappend(found, lfirst(cell));
	MemoryContextSwitchTo(caller);
	return found;
}

List *
routes_for(const char *topic)
{
	Route *route = routes ? hash_search(routes, topic, HASH_FIND, NULL) : NULL;

	if (route)
		return route->subscriptions;
	if (routes && MemoryContextMemAllocated(context, true) > MAX_CACHE_BYTES)
		routes_forget();
	if (!routes)
	{
		context = AllocSetContextCreate(TopMemoryContext, "routes", ALLOCSET_DEFAULT_SIZES);

		HASHCTL layout = {
			.keysize = MAX_TOPIC_SIZE + 1, .entrysize = sizeof(Route), .hcxt = context};

		routes = hash_create("routes", 64, &layout, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	}
	route = hash_search(routes, topic, HASH_ENTER, NULL);
	route->subscriptions = find_subscriptions(topic);
	return route->subscriptions;
}
