/*
 * Signals and replies name their step by its number, and one may be on its way while its saga is
 * upgraded.  So each says which version it means, and is given that step's number in the new one.
 */
#ifndef SAGA_FORWARDING_H
#define SAGA_FORWARDING_H

#include "saga/mail.h"

/* For mail to another version of the run's definition.  False if no step awaits it any more. */
extern bool forwarding_readdress(const Run *run, Mail *mail);

#endif
