/*
 * The bookkeeping of a depth-first search through every state of a machine.  States are known by
 * their hashes.  The first rule that breaks ends the search.
 */
#ifndef SEARCH_H
#define SEARCH_H

typedef struct Visit Visit;

typedef struct Search
{
	int machines;
	long states;
	const char *fault; /* the rule that has broken */
} Search;

extern Search search;

extern void search_reset(void);
extern void search_next_machine(void);

/* Returns NULL if the state needs no exploring.  To come to a state again before leaving it is a
 * fault. */
extern Visit *search_enter(const void *state, int size);
extern void search_leave(Visit *visit);

static inline void
require(bool holds, const char *rule)
{
	if (!holds && !search.fault)
		search.fault = rule;
}

#endif
