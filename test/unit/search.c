#include "postgres.h"

#include "common/hashfn.h"

#include "search.h"

#define TABLE_SIZE (1 << 20)

struct Visit
{
	uint64 hash;
	int generation; /* a slot of an earlier one is free */
	bool on_path;
};

Search search;

static Visit visits[TABLE_SIZE];
static int generation;

void
search_reset(void)
{
	search = (Search){0};
}

void
search_next_machine(void)
{
	search.machines++;
	generation++;
}

Visit *
search_enter(const void *state, int size)
{
	uint64 hash = hash_bytes_extended(state, size, 0);
	uint64 at = hash % TABLE_SIZE;

	while (visits[at].generation == generation && visits[at].hash != hash)
		at = (at + 1) % TABLE_SIZE;
	if (visits[at].generation == generation || search.fault)
	{
		require(!visits[at].on_path, "each run ends: there is no cycle");
		return NULL;
	}
	visits[at] = (Visit){hash, generation, true};
	search.states++;
	return &visits[at];
}

void
search_leave(Visit *visit)
{
	visit->on_path = false;
}
