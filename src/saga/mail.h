/*
 * What happens to a saga from outside: an answer, a signal, a reply, a cancellation, the end of a
 * child.  Senders only add a row, so they never wait for a saga or deadlock with its steps.
 */
#ifndef SAGA_MAIL_H
#define SAGA_MAIL_H

#include "delivery/calls.h"
#include "saga/ending.h"

typedef struct Mail
{
	AttemptId to;
	Ending ending;
	bool unrecorded; /* the attempt's transaction was lost, so the saga does not know of it */
	MessageNews news;
	pg_uuid_t message;   /* that the news is of */
	int32 definition_id; /* of a signal or a reply, in which its step has that number; else 0 */
} Mail;

extern void mail_send(const Mail *mail, Oid owner);
extern void mail_answer(const Answer *answer);
extern void mail_crash(const AttemptId *attempt, Oid owner);

extern List *mail_take(const pg_uuid_t *saga);
extern List *mail_take_set_aside(const pg_uuid_t *saga);
extern bool mail_is_for_another_version(const Mail *mail, const Definition *definition);
extern bool mail_is_readable(const Mail *mail, const Definition *definition);

#endif
