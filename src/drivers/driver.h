/*
 * What a kind of sink must implement.  A driver moves bytes and says what happened; order, retries,
 * limits and accounting are done above it.
 *
 * All but validate() run in the dispatcher and must not block.  open() is called in a transaction;
 * submit() and flush() never are.  A driver
 * waits for its sockets and timers as an EventSource (util/event_loop.h).
 */
#ifndef DRIVERS_DRIVER_H
#define DRIVERS_DRIVER_H

#include "log/message.h"
#include "util/clock.h"
#include "util/options.h"

typedef enum Outcome
{
	OUTCOME_DELIVERED,
	OUTCOME_REFUSED,     /* the receiver works and objects to this message */
	OUTCOME_FAILED,      /* either of them may be at fault */
	OUTCOME_UNAVAILABLE, /* the receiver says that it is, or is probably, out of order */
	OUTCOME_UNREACHABLE, /* the message never left */
	OUTCOME_THROTTLED,   /* the receiver asks for nothing more until retry_after has passed */
	OUTCOME_GONE,        /* the receiver asks for nothing more */
} Outcome;

typedef struct Report
{
	Outcome outcome;
	const char *error; /* for operators: ASCII, with no secret or payload in it */
	Duration retry_after;

	/* For calls. */
	int status; /* the protocol's, if there was an answer */
	const char *answer;
	size_t answer_size;
	bool no_effect;  /* it failed, and the receiver has certainly not acted on it */
	bool sent_twice; /* by the library, which got no answer to the first */
} Report;

typedef struct Request Request;

struct Request
{
	const Message *message;
	int64 cursor;     /* for an ordered driver: all up to here is sent once this is */
	bool out_of_turn; /* it is being replayed or has left the log, so the cursor is not its own */

	/* A call is a saga's request: its body goes as it is, and its answer is wanted. */
	bool is_call;
	const char *path; /* added to the sink's address; may be NULL */
	Duration timeout; /* 0 for the sink's */

	/* Called once, unless the driver is closed first, and never from submit() or a library. */
	void (*finish)(Request *request, const Report *report);
};

typedef struct SinkFacts
{
	int32 id;
	Oid owner;
	Duration timeout;
} SinkFacts;

typedef struct Driver
{
	const char *kind;
	const Option *options; /* they fill a struct of config_size bytes */
	size_t config_size;
	int default_concurrency;

	/*
	 * An ordered driver delivers requests as they were submitted, so it is given several of a key
	 * at once.  When one fails, all later ones do too, and are finished last first.
	 */
	bool ordered;
	bool takes_calls;

	/* It records each delivery in saga_outbox.receipts, to be removed when progress is saved. */
	bool leaves_receipts;

	/* Raises if the options cannot work.  Runs where the sink is created; may be NULL. */
	void (*validate)(const void *config);

	/* The current memory context lasts until close(), as does the config. */
	void *(*open)(const void *config, const SinkFacts *sink);
	void (*submit)(void *connection, Request *request);
	void (*flush)(void *connection); /* after a run of submits */
	void (*close)(void *connection);
} Driver;

extern const Driver http_driver;
extern const Driver notify_driver;
extern const Driver sql_driver;

extern const Driver *driver_find(const char *kind);

#endif
