/* An executor's work on sagas: reading their mail, and moving on those that are due. */
#ifndef WORKER_SAGA_WORK_H
#define WORKER_SAGA_WORK_H

#include "shared/scheduler.h"

/* Does a little of what the look finds, and ends the look; false if it has found nothing. */
extern bool saga_work_do_some(Look *look);

#endif
