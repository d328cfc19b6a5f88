/*
 * Moves a saga to the newest version of its definition.  Signals and replies name their step by its
 * number, and one may be on its way during the move.  So each says which version it means.
 */
#ifndef SAGA_UPGRADE_H
#define SAGA_UPGRADE_H

#include "saga/mail.h"

/* For a locked run that has not ended.  Raises if the move is not safe. */
extern void upgrade_run(Run *run);

/* Delivers mail that was sent to another version of the run's definition. */
extern void upgrade_forward_mail(Run *run, const Mail *mail);

#endif
