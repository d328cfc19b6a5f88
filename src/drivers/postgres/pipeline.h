/* One connection of a postgres sink.  It runs a script at a time, in one round trip. */
#ifndef DRIVERS_POSTGRES_PIPELINE_H
#define DRIVERS_POSTGRES_PIPELINE_H

#include "drivers/postgres/connect.h"
#include "drivers/postgres/script.h"

#define MAX_NAMED_STATEMENTS 32

/* Statements that the server keeps parsed, by the hashes of their text. */
typedef struct NamedStatements
{
	bool allowed;
	int count;
	uint64 hashes[MAX_NAMED_STATEMENTS];
} NamedStatements;

typedef struct Link
{
	PGconn *connection;
	NamedStatements named;
	bool broken;

	/* The script that is running.  Only its statements' flags are still valid. */
	Script script;
	uint64 naming[MAX_SCRIPT_LENGTH]; /* not 0 while the result of naming it has yet to come */
	int results_seen;
	int syncs_awaited;
	PGresult *answer;
	Report report;
	char error[REMOTE_ERROR_SIZE];
} Link;

extern void link_open(Link *link, PGconn *connection, bool is_direct);
extern void link_start(Link *link, const Script *script);

/* Writes and reads what it can, and returns the epoll events to wait for. */
extern uint32 link_advance(Link *link);
extern void link_break(Link *link, const char *error);
extern void link_close(Link *link);

/* Then its report is valid, until it is started or closed. */
static inline bool
link_is_done(const Link *link)
{
	return link->broken || link->syncs_awaited == 0;
}

#endif
