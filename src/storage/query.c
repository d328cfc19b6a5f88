#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "storage/query.h"

/* Prepares the query if need be, and splits the arguments as SPI wants them. */
static void
bind_arguments(Statement *query, const NullableDatum *arguments, Datum *values, char *nulls)
{
	int count = 0;

	for (; count < QUERY_MAX_ARGUMENTS && OidIsValid(query->types[count]); count++)
	{
		values[count] = arguments[count].value;
		nulls[count] = arguments[count].isnull ? 'n' : ' ';
	}
	if (query->plan)
		return;

	SPIPlanPtr plan = SPI_prepare(query->sql, count, query->types);

	if (!plan || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", query->sql, SPI_result_code_string(SPI_result));
	query->plan = plan;
}

/* Returns the number of rows, which are in SPI_tuptable until the next statement. */
uint64
query_run(Statement *query, const NullableDatum *arguments)
{
	Datum values[QUERY_MAX_ARGUMENTS];
	char nulls[QUERY_MAX_ARGUMENTS];

	bind_arguments(query, arguments, values, nulls);

	int status = SPI_execute_plan(query->plan, values, nulls, query->read_only, 0);

	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", query->sql, SPI_result_code_string(status));
	return SPI_processed;
}

Portal
query_open(Statement *query, const NullableDatum *arguments)
{
	Datum values[QUERY_MAX_ARGUMENTS];
	char nulls[QUERY_MAX_ARGUMENTS];

	bind_arguments(query, arguments, values, nulls);
	return SPI_cursor_open(NULL, query->plan, values, nulls, false);
}

NullableDatum
query_value(uint64 row, int column)
{
	NullableDatum result;

	result.value =
		SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column + 1, &result.isnull);
	return result;
}

void
query_renew_snapshot(void)
{
	CommandCounterIncrement();
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}
