/*
 * What a kind of sink must implement.  A driver moves bytes and says what happened; order, retries,
 * limits and accounting are done above it.  Drivers in modules have a simpler interface, which
 * broker/ adapts to this one.
 *
 * All run in the dispatcher and must not block.  validate(), open() and collect() are called in a
 * transaction; submit() and flush() never are.  A driver waits for its sockets and timers as an
 * EventSource (util/event_loop.h).
 */
#ifndef DRIVERS_DRIVER_H
#define DRIVERS_DRIVER_H

#include "log/message.h"
#include "util/address.h"
#include "util/clock.h"
#include "util/options.h"

#define MAX_CONCURRENCY 4096

typedef enum Outcome
{
	OUTCOME_DELIVERED,
	OUTCOME_REFUSED,     /* the receiver works and objects to this message */
	OUTCOME_FAILED,      /* either of them may be at fault */
	OUTCOME_UNAVAILABLE, /* the receiver says that it is, or is probably, out of order */
	OUTCOME_UNREACHABLE, /* the message never left, or a broker has stopped taking any */
	OUTCOME_THROTTLED,   /* the receiver asks for nothing more until retry_after has passed */
	OUTCOME_GONE,        /* the receiver asks for nothing more */
	OUTCOME_RECALLED,    /* it was not tried; or to a question, the receiver does not have it */
} Outcome;

#define MAX_ANSWER_SIZE 1048576
#define LOGGED_ANSWER_SIZE 1024
#define TOO_LARGE(what) what " is larger than " CppAsString2(MAX_ANSWER_SIZE) " bytes"

typedef struct Report
{
	Outcome outcome;
	const char *error; /* for operators: with no secret in it */
	Duration retry_after;
	bool no_effect;    /* it failed, and the receiver has certainly not acted on it */
	bool shared;       /* it failed with others, and one of those may be at fault */
	bool waited;       /* it has waited long enough to be tried again at once */
	bool left_receipt; /* in saga_outbox.receipts, to be removed when progress is saved */

	/* For an error that can quote the payload: what those who may not read payloads see instead. */
	char error_kind[32];

	int status; /* of an HTTP answer, whose beginning is below if the attempt is to be logged */

	/* For calls and questions. */
	char code[6];      /* an HTTP status or a SQLSTATE, if there was an answer */
	bool refuses_step; /* unless the step says otherwise of that code */
	const char *answer;
	size_t answer_size;
	const char *answer_type; /* its content type, if it has one */
	const char *answer_head; /* its status line and headers in ASCII, if the call reads them */
	bool maybe_acted;        /* whatever the answer: the library may have sent it twice, say */
} Report;

static inline const char *
report_error_kind(const Report *report)
{
	return report->error_kind[0] ? report->error_kind : report->error;
}

typedef enum RequestKind
{
	REQUEST_DELIVERY,
	REQUEST_CALL,     /* a saga's request: its body goes as it is, and its answer is wanted */
	REQUEST_QUESTION, /* whether the receiver has the message: see verify.h */
} RequestKind;

typedef struct Request Request;

struct Request
{
	RequestKind kind;
	const Message *message;
	Request *next; /* in a batch, which succeeds or fails as a whole and has the first's fields */
	int attempt;
	bool in_doubt;    /* the receiver may have had it before */
	bool alone;       /* it has failed before, so others should not share its fate */
	int64 cursor;     /* for an ordered driver: all up to here is sent once this is */
	bool out_of_turn; /* it is being replayed or has left the log, so the cursor is not its own */

	/* What Driver.render made of the message, until submit() returns; or NULL. */
	const void *rendered;
	size_t rendered_size; /* what it adds to a batch in the message's place; 0 if not known */

	/* Called once, unless the driver is closed first, and never from submit() or a library. */
	void (*finish)(Request *request, const Report *report);
};

typedef enum AttemptLogging
{
	LOG_NO_ATTEMPTS,
	LOG_FAILED_ATTEMPTS,
	LOG_ALL_ATTEMPTS,
} AttemptLogging;

typedef struct SinkFacts
{
	const struct Driver *driver;
	int32 id;
	const char *name;
	Oid owner;
	bool privileged; /* a superuser has set the driver's options */
	bool verifies;   /* so nothing may be sent again unasked */
	Duration timeout;
	Reach reach; /* of every connection that is made for it */
	AttemptLogging log_attempts;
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

	bool connects_per_request; /* so its sinks share the limit on open files (network.h) */
	bool leader_only;          /* its sinks are never split or moved */

	/* Raises if the options cannot work.  Sessions call it too; may be NULL. */
	void (*validate)(const void *config, const SinkFacts *sink);

	/* Takes the options that a caller sets, and returns those to store for them; may be NULL. */
	Jsonb *(*amend_changes)(const struct Driver *driver, Jsonb *changes);

	/* Takes valid options, and drops secrets inside those that views show; may be NULL. */
	Jsonb *(*hide_secrets)(Jsonb *options);

	/* Raises the default concurrency to what these options need; may be NULL. */
	int (*wanted_concurrency)(const void *config);

	/* The most messages in one request; NULL for one. */
	int (*batch_size)(const void *config);

	/* The current memory context holds the config, and is the driver's to keep after close(). */
	void *(*open)(const void *config, const SinkFacts *sink);
	void (*submit)(void *connection, Request *request);
	void (*flush)(void *connection); /* after a run of submits */
	void (*close)(void *connection);

	/*
	 * For a driver with templates; NULL for others.  render() is called before each delivery, with
	 * no transaction and in a short-lived context.  It may set the request's "rendered", to
	 * something in the context for results.  It returns NULL, or why the message can never be sent.
	 */
	const char *(*render)(void *connection, Request *request, MemoryContext results);
	bool (*can_share)(const Request *first, const Request *other); /* a batch, once rendered */

	/* For a driver whose requests wait until a consumer takes them; NULL for others. */
	void (*collect)(void *connection); /* finishes those that consumers are done with */
	void (*recall)(void *connection);  /* finishes those that nobody has taken */

	/*
	 * Whether a worker may still reply to a saga's job that an earlier dispatcher gave out, and
	 * that has not been submitted again.  Until that is ruled out, no saga is told that a job was
	 * not sent.
	 */
	bool (*is_catching_up)(void *connection);
} Driver;

extern const Driver http_driver;
extern const Driver notify_driver;
extern const Driver postgres_driver;
extern const Driver pull_driver;
extern const Driver sql_driver;

extern const Driver *driver_find(const char *kind);

#endif
