/* An executor's work on sagas: reading their mail, and moving on those that are due. */
#ifndef WORKER_SAGA_WORK_H
#define WORKER_SAGA_WORK_H

#include "shared/seats.h"

/* Says that a queue may have something at that time or later. */
extern void saga_work_note(WorkQueue queue, TimestampTz since);

/* Does a little of what is due; false if nothing was. */
extern bool saga_work_do_some(Oid role);
extern TimestampTz saga_work_next_at(void);

#endif
