/*
 * Spreads HTTP transfers over up to saga_outbox.http_threads engines.  The first is part of the
 * dispatcher's event loop and takes all of a light load; each other has a thread.  They only move
 * bytes, so order and accounting do not depend on how many there are.
 */
#ifndef DRIVERS_HTTP_ENGINES_H
#define DRIVERS_HTTP_ENGINES_H

#include "drivers/http/transfer.h"

/* The function is called from the event loop for each transfer that has ended. */
extern void engines_start(void (*conclude)(HttpTransfer *transfer));

/* No thread sees it before the next flush, or turn of the event loop. */
extern void engines_add(HttpTransfer *transfer);
extern void engines_flush(void);
extern void engines_cancel(HttpTransfer *transfer);

#endif
