/* Runs libcurl transfers on a set of connections.  One thread at a time may use an engine. */
#ifndef DRIVERS_HTTP_ENGINE_H
#define DRIVERS_HTTP_ENGINE_H

#include <signal.h>

#include "drivers/http/transfer.h"
#include "drivers/network.h"

typedef struct EngineSocket
{
	uint8 watched;      /* epoll events */
	bool wanted;        /* by libcurl */
	bool is_connection; /* so we hear when it is closed, unlike a resolver's pipe */
} EngineSocket;

typedef struct Engine Engine;

struct Engine
{
	bool (*watch)(Engine *engine, int fd, uint32 old_events, uint32 new_events);
	Instant timer_at; /* when to call engine_on_timer() */
	dlist_head ended; /* transfers, with their codes */

	CURLM *multi;
	bool signals_blocked;
	sigset_t usual_signals;
	EngineSocket sockets[MAX_DESCRIPTORS];
};

/* Takes one that is zeroed but for its watch function.  False if libcurl has no memory. */
extern bool engine_init(Engine *engine);
extern void engine_add(Engine *engine, HttpTransfer *transfer);
extern void engine_remove(Engine *engine, HttpTransfer *transfer);
extern void engine_on_socket(Engine *engine, int fd, uint32 events);
extern void engine_on_timer(Engine *engine);

#endif
