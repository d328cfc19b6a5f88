#ifndef UTIL_ARGUMENTS_H
#define UTIL_ARGUMENTS_H

#include "fmgr.h"

static inline void
require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s cannot be null", name));
}

#endif
