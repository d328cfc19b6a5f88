/* The entry to definer functions that must know who called them. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "storage/catalog.h"

/* The statement may have secrets in it, and would go to the server's log with an error. */
static void
hide_statement(void *arg)
{
	errhidestmt(true);
}

/*
 * Makes outbox_NAME() call saga_outbox.NAME(), with two more arguments: the caller and its
 * search path.  That one is a definer function, which can no longer see either.
 */
PG_FUNCTION_INFO_V1(saga_outbox_with_caller);
Datum
saga_outbox_with_caller(PG_FUNCTION_ARGS)
{
	ArrayBuildState *schemas = initArrayResult(OIDOID, CurrentMemoryContext, false);
	List *search_path = fetch_search_path(true);
	FunctionCallInfo inner = palloc(SizeForFunctionCallInfo(PG_NARGS() + 2));
	FmgrInfo function;
	ListCell *cell;

	foreach(cell, search_path)
		accumArrayResult(schemas, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID,
						 CurrentMemoryContext);
	fmgr_info(catalog_function(get_func_name(fcinfo->flinfo->fn_oid) + strlen("outbox_")),
			  &function);
	InitFunctionCallInfoData(*inner, &function, PG_NARGS() + 2, PG_GET_COLLATION(), NULL, NULL);
	memcpy(inner->args, fcinfo->args, PG_NARGS() * sizeof(NullableDatum));
	inner->args[PG_NARGS()] = (NullableDatum){ObjectIdGetDatum(GetUserId())};
	inner->args[PG_NARGS() + 1] = (NullableDatum){makeArrayResult(schemas, CurrentMemoryContext)};

	ErrorContextCallback on_error = {error_context_stack, hide_statement};

	error_context_stack = &on_error;

	Datum result = FunctionCallInvoke(inner);

	error_context_stack = on_error.previous;
	fcinfo->isnull = inner->isnull;
	return result;
}
