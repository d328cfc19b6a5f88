/* An executor's work for SQL sinks. */
#ifndef WORKER_SINK_WORK_H
#define WORKER_SINK_WORK_H

/* False if no job was waiting. */
extern bool sink_work_do_one(Oid role, int seat);

#endif
