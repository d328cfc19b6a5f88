/*
 * What happens to a saga from outside: an answer, a signal, a reply, a cancellation, the end of a
 * child.  Senders only add a row, so they never wait for a saga or deadlock with its steps.
 */
#ifndef SAGA_MAIL_H
#define SAGA_MAIL_H

#include "delivery/calls.h"
#include "saga/run.h"

/* How an attempt ended, as far as its sender can tell. */
typedef struct Ending
{
	EventKind kind;   /* SUCCEEDED, REFUSED, FAILED or UNKNOWN; CANCEL in mail for the whole saga */
	const char *code; /* an HTTP status or SQLSTATE, which the target's lists may judge otherwise */
	const char *detail;
	Jsonb *result; /* NULL for JSON's null */
	bool maybe_acted;
	Duration retry_after;
	RetryPolicy policy; /* for what the target leaves open */
} Ending;

typedef struct Mail
{
	AttemptId to;
	Ending ending;
	bool unrecorded; /* the attempt's transaction was lost, so the saga does not know of it */
} Mail;

extern void mail_send(const Mail *mail, Oid owner);
extern void mail_answer(const Answer *answer);
extern void mail_crash(const AttemptId *attempt, Oid owner);

extern List *mail_take(const pg_uuid_t *saga);

#endif
