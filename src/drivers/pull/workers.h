/*
 * Who may work on a pull sink.  A role that can read every payload may use any.  Others, such as
 * those of the level "participate", may use the sinks whose option "workers" names them.
 */
#ifndef DRIVERS_PULL_WORKERS_H
#define DRIVERS_PULL_WORKERS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* The names in the option, which may be NULL.  Raises if it is ill-formed. */
extern List *pull_workers_read(JsonbValue *option);

/* Raises unless the current role may. */
extern void pull_workers_check_access(const char *sink_name, Datum options);

#endif
