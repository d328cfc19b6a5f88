/*
 * The thread that calls a loaded driver for one sink.  It starts when there is something to send,
 * and ends when it has been idle for a while or its line is closed.
 */
#ifndef DRIVERS_BROKER_THREAD_H
#define DRIVERS_BROKER_THREAD_H

#include <pthread.h>

#include "lib/ilist.h"

#include "public/driver.h"
#include "drivers/driver.h"

#define LINE_ERROR_SIZE 512

typedef struct BrokerRoute
{
	const OutboxDriver *module;
	void *config;
	OutboxEndpoint *endpoints; /* tried in turn */
	int endpoint_count;
	int32 sink_id;
} BrokerRoute;

/* A parcel, from when the dispatcher hands it to the thread until it takes it back. */
typedef struct Consignment
{
	OutboxParcel parcel;
	dlist_node node;
	Request *request;
	Message *message; /* referenced, since the request is gone once the line is closed */
	bool alone;
	bool had_company; /* another was unsettled at the same time */
	Instant sent_at;
	Report report;
	char *error; /* from malloc() */
} Consignment;

struct OutboxLine
{
	BrokerRoute route;
	int doorbell; /* the dispatcher's */

	/* Shared, under the mutex. */
	pthread_mutex_t mutex;
	pthread_cond_t news;
	dlist_head handed_over;
	dlist_head handed_back;
	bool running;
	bool closed;

	/* The thread's own. */
	dlist_head waiting;
	dlist_head unsettled;
	dlist_head settled;
	void *connection;
	int endpoint;
	char address[64];
	char note[LINE_ERROR_SIZE];
	char error[LINE_ERROR_SIZE]; /* not empty once the connection has broken */
};

/* For the dispatcher. */
extern void line_init(OutboxLine *line, const BrokerRoute *route, int doorbell);
extern void line_hand_over(OutboxLine *line, dlist_head *consignments);
extern bool line_take_back(OutboxLine *line, dlist_head *consignments);
extern void line_close(OutboxLine *line);

#endif
