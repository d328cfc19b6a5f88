#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/varlena.h"

#include "storage/citus.h"
#include "util/text.h"
#include "roles/user_function.h"

static Oid
find_in_schema(const char *name, Oid schema)
{
	Oid argument_type = JSONBOID;

	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(&argument_type, 1)),
						   ObjectIdGetDatum(schema));
}

/* The name is spelled as in SQL, perhaps with a schema, and may end in "(jsonb)". */
static List *
split_name(const char *name)
{
	char *words = text_trim(name);
	size_t length = strlen(words);
	List *parts;

	if (length > strlen("(jsonb)") &&
		pg_strcasecmp(words + length - strlen("(jsonb)"), "(jsonb)") == 0)
		words[length - strlen("(jsonb)")] = '\0';
	if (!SplitIdentifierString(words, '.', &parts) || parts == NIL || list_length(parts) > 2)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid name \"%s\"", name),
			errhint("Give only a name, as in \"reserve\" or \"shop.reserve\", not a statement."));
	return parts;
}

/* For a name in another database, whose keywords may differ from ours. */
char *
user_function_quote(const char *name)
{
	List *parts = split_name(name);
	char *last = psprintf("\"%s\"", text_replace(llast(parts), "\"", "\"\""));

	return list_length(parts) == 1
			   ? last
			   : psprintf("\"%s\".%s", text_replace(linitial(parts), "\"", "\"\""), last);
}

static Oid
find_function(const char *name, List *search_path)
{
	List *parts = split_name(name);
	Oid function = InvalidOid;
	ListCell *cell;

	if (list_length(parts) == 2)
		search_path = list_make1_oid(get_namespace_oid(linitial(parts), true));
	foreach(cell, search_path)
		if (!OidIsValid(function) && !isAnyTempNamespace(lfirst_oid(cell)))
			function = find_in_schema(llast(parts), lfirst_oid(cell));
	if (!OidIsValid(function))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg("function %s does not exist", name),
			errhint(
				"It must take one argument, of type jsonb. Create it first, and give its name without arguments, with its schema if that is not on the search path."));
	if (get_func_prokind(function) != PROKIND_FUNCTION || get_func_retset(function))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not a plain function that returns one value", name),
				errhint("Call it from a function that takes jsonb and returns jsonb or void."));
	return function;
}

static void
check_may_call(Oid role, Oid function, const char *name)
{
	if (!DatumGetBool(DirectFunctionCall3(has_function_privilege_id_id, ObjectIdGetDatum(role),
										  ObjectIdGetDatum(function),
										  CStringGetTextDatum("EXECUTE"))) ||
		!DatumGetBool(DirectFunctionCall3(has_schema_privilege_id_id, ObjectIdGetDatum(role),
										  ObjectIdGetDatum(get_func_namespace(function)),
										  CStringGetTextDatum("USAGE"))))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for function %s", name));
}

/* Finds the function as the role would, and returns a name that needs no search path. */
char *
user_function_qualify(const char *name, Oid role, List *search_path)
{
	Oid function = find_function(name, search_path);

	check_may_call(role, function, name);
	return quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
									  get_func_name(function));
}

/* Executors connect as the owner, since a change of role within a session can be undone. */
void
user_function_check_owner(Oid role)
{
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));
	bool can_log_in = tuple && ((Form_pg_authid) GETSTRUCT(tuple))->rolcanlogin;

	if (tuple)
		ReleaseSysCache(tuple);
	if (!can_log_in)
		ereport(ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				errmsg("role \"%s\" cannot own a saga or SQL sink, because it cannot log in",
					   GetUserNameFromId(role, false)),
				errhint("Give it LOGIN, which needs no password, or use another role."));
}

static Expr *
call_of(Oid function, Expr *argument)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), list_make1(argument),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

typedef struct Evaluation
{
	Oid function;
	Jsonb *argument;
	Jsonb *result;
} Evaluation;

static void
evaluate(void *arg)
{
	Evaluation *evaluation = arg;
	Oid function = evaluation->function;
	Oid type = get_func_rettype(function);
	Expr *call =
		call_of(function, (Expr *) makeConst(JSONBOID, -1, InvalidOid, -1,
											 JsonbPGetDatum(evaluation->argument), false, false));
	ExprContext *context = CreateStandaloneExprContext();
	bool null;

	if (type != JSONBOID && type != VOIDOID)
		call = call_of(F_TO_JSONB, call);

	Datum value = ExecEvalExpr(ExecInitExpr(call, NULL), context, &null);

	evaluation->result = null || type == VOIDOID ? NULL : DatumGetJsonbPCopy(value);
	FreeExprContext(context, true);
}

/* Deferred triggers run within the time-out too, and settings that it changes do not outlast it. */
void
user_code_run(void (*code)(void *arg), void *arg, Duration timeout)
{
	int settings_level = NewGUCNestLevel();

	citus_commit_together();
	enable_timeout_after(STATEMENT_TIMEOUT, (int) Min(Max(timeout / 1000, 1), PG_INT32_MAX));
	PG_TRY();
	{
		code(arg);
		AfterTriggerFireDeferred();
		CHECK_FOR_INTERRUPTS();
	}
	PG_FINALLY();
	{
		disable_timeout(STATEMENT_TIMEOUT, false);
		QueryCancelPending = false;
	}
	PG_END_TRY();
	AtEOXact_GUC(false, settings_level);
}

/* Returns NULL for no result. */
Jsonb *
user_function_call(const char *qualified_name, Jsonb *argument, Duration timeout)
{
	Evaluation evaluation = {find_function(qualified_name, NIL), argument};

	check_may_call(GetUserId(), evaluation.function, qualified_name);
	user_code_run(evaluate, &evaluation, timeout);
	return evaluation.result;
}

/*
 * RAISE EXCEPTION, bad data and broken constraints: the function works, and says no.  A class that
 * PostgreSQL does not use can only have come from a RAISE.
 */
bool
user_function_refused(int sqlstate)
{
	static const char other_classes[] =
		"00 01 02 03 08 09 0A 0B 0F 0L 0P 0Z 10 20 21 24 25 26 27 28 2B 2D 2F "
		"34 38 39 3B 3D 3F 40 42 44 53 54 55 57 58 72 F0 HV XX";
	char class[3];

	strlcpy(class, unpack_sql_state(sqlstate), sizeof(class));
	return !strstr(other_classes, class);
}
