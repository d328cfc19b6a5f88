/*
 * What a run keeps for later: its children's ids, replies that came before their step began, and
 * what a retry must know of earlier attempts.
 */
#ifndef SAGA_MAILBOX_H
#define SAGA_MAILBOX_H

#include "saga/mail.h"

extern void mailbox_keep_child(Run *run, int step, const pg_uuid_t *child);
extern const pg_uuid_t *mailbox_child(const Run *run, int step);

extern void mailbox_keep_early_reply(Run *run, const Mail *mail);
extern bool mailbox_take_early_reply(Run *run, const AttemptId *attempt, Ending *ending);

extern Jsonb *mailbox_first_results(Run *run, const AttemptId *attempt);
extern void mailbox_keep_unknown_at(Run *run, int step, TimestampTz at);
extern TimestampTz mailbox_unknown_at(const Run *run, int step);

#endif
