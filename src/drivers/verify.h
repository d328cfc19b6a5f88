/*
 * The option "verify", which a sink of any kind can have.  When an attempt may or may not have
 * reached the receiver, the message is not simply sent again.  First a question goes to a URL,
 * which says whether the receiver has the message.  The question ends in one of these outcomes:
 *
 *   OUTCOME_DELIVERED    the receiver has the message
 *   OUTCOME_RECALLED     it does not, so the message can be sent again
 *   OUTCOME_UNREACHABLE  the URL is on the sink's own host, and that is down
 *   OUTCOME_FAILED       the doubt remains
 */
#ifndef DRIVERS_VERIFY_H
#define DRIVERS_VERIFY_H

#include "drivers/driver.h"

typedef struct Verifier Verifier;

/* Reads the option's value, for a sink with that driver and config.  It connects to nothing. */
extern Verifier *verifier_make(const char *url, const Driver *driver, const void *driver_config);

/* These follow the rules for a driver's validate(), open(), submit() and close(). */
extern void verifier_validate(const Verifier *verifier, const SinkFacts *sink);
extern void verifier_open(Verifier *verifier, const SinkFacts *sink);
extern void verifier_ask(Verifier *verifier, Request *request);
extern void verifier_close(Verifier *verifier);

#endif
