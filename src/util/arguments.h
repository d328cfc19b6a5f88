#ifndef UTIL_ARGUMENTS_H
#define UTIL_ARGUMENTS_H

#include "fmgr.h"

/* Raises the error for bad input.  The arguments are those of ereport(), from errmsg() on. */
#define refuse(...) ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), __VA_ARGS__)

static inline void
require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s cannot be null", name));
}

#endif
