/* Reads the arguments of the functions with which sessions act on sagas. */
#ifndef SAGA_ARGUMENTS_H
#define SAGA_ARGUMENTS_H

#include "log/log_id.h"
#include "saga/run.h"
#include "util/arguments.h"

#define refuse_in_state(run, ...)                                                                  \
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),                              \
			errmsg("saga %s is %s", uuid_text(&(run)->id),                                         \
				   saga_state_names[(run)->progression.state]),                                    \
			__VA_ARGS__)

extern Jsonb *json_argument(FunctionCallInfo fcinfo, int number, const char *name, size_t max_size);
extern char *text_argument(FunctionCallInfo fcinfo, int number, const char *name);
extern char *key_argument(FunctionCallInfo fcinfo, int number);
extern Datum headers_argument(FunctionCallInfo fcinfo, int number);
extern Duration duration_argument(FunctionCallInfo fcinfo, int number, const char *name);
extern Run *addressed_run(FunctionCallInfo fcinfo, const char *function);
extern Run *living_run(FunctionCallInfo fcinfo, const char *function);

#endif
