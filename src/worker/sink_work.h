/* An executor's work for SQL sinks. */
#ifndef WORKER_SINK_WORK_H
#define WORKER_SINK_WORK_H

#include "shared/scheduler.h"

/* Runs one job, and ends the look; false if none was due. */
extern bool sink_work_do_one(Look *look, int slot);

#endif
