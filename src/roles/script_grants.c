/*
 * PostgreSQL takes the privileges that an object has after a GRANT in an extension's script for its
 * initial ones, which pg_dump leaves out.  In an update that would include what users were granted,
 * and a restore would lose it.  So our scripts grant as if they were not running.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "executor/spi.h"
#include "utils/builtins.h"

/* run_grant(command) */
PG_FUNCTION_INFO_V1(saga_outbox_run_grant);
Datum
saga_outbox_run_grant(PG_FUNCTION_ARGS)
{
	const char *command = text_to_cstring(PG_GETARG_TEXT_PP(0));
	bool in_script = creating_extension;

	SPI_connect();
	creating_extension = false;
	PG_TRY();
	{
		if (SPI_execute(command, false, 0) != SPI_OK_UTILITY)
			elog(ERROR, "could not run \"%s\"", command);
	}
	PG_FINALLY();
	{
		creating_extension = in_script;
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}
