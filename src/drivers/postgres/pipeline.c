#include "postgres.h"

#include <sys/epoll.h>

#include "common/hashfn.h"

#include "drivers/postgres/pipeline.h"
#include "util/user_function.h"

#define READ_ONLY_TRANSACTION "25006"
#define UNDEFINED_TABLE "42P01"
#define UNDEFINED_STATEMENT "26000"

/* The error may be NULL for libpq's.  An earlier one from the server says more. */
void
link_break(Link *link, const char *error)
{
	if (!link->broken && link->report.outcome == OUTCOME_DELIVERED && link->syncs_awaited > 0)
	{
		if (error)
			strlcpy(link->error, error, sizeof(link->error));
		else
			remote_copy_error(link->connection, link->error);
		link->report = (Report){OUTCOME_FAILED, link->error};
	}
	link->broken = true;
}

/* Behind a pooler, the next transaction may be on a connection that lacks our statements. */
void
link_open(Link *link, PGconn *connection, bool is_direct)
{
	*link = (Link){connection, {is_direct}};
	link->broken = PQsetnonblocking(connection, true) != 0 || !PQenterPipelineMode(connection);
}

static bool
is_named(const NamedStatements *named, uint64 hash)
{
	for (int i = 0; i < named->count; i++)
		if (named->hashes[i] == hash)
			return true;
	return false;
}

/* Returns its hash if it is given a name now, else 0.  Those with no argument are not reused. */
static uint64
send_statement(Link *link, const RemoteStatement *statement)
{
	const char *sql = statement->sql;
	uint64 hash = hash_bytes_extended((const unsigned char *) sql, (int) strlen(sql), 0) | 1;
	char name[NAMEDATALEN];
	int count = 0;

	while (count < MAX_REMOTE_ARGUMENTS && statement->arguments[count])
		count++;
	snprintf(name, sizeof(name), "saga_outbox_%llx", (unsigned long long) hash);

	bool known = is_named(&link->named, hash);
	bool naming = !known && count > 0 && link->named.allowed &&
				  link->named.count + MAX_SCRIPT_LENGTH <= MAX_NAMED_STATEMENTS;

	if ((naming && !PQsendPrepare(link->connection, name, sql, count, NULL)) ||
		!(known || naming ? PQsendQueryPrepared(link->connection, name, count, statement->arguments,
												NULL, NULL, 0)
						  : PQsendQueryParams(link->connection, sql, count, NULL,
											  statement->arguments, NULL, NULL, 0)))
		link_break(link, NULL);
	return naming ? hash : 0;
}

static void
send_sync(Link *link)
{
	if (!PQpipelineSync(link->connection))
		link_break(link, NULL);
}

void
link_start(Link *link, const Script *script)
{
	PQclear(link->answer);
	*link = (Link){link->connection, link->named, .script = *script, .syncs_awaited = 1};
	if (script->objection)
		link->report = (Report){OUTCOME_REFUSED, script->objection, .no_effect = true};
	for (int i = 0; i < script->length; i++)
	{
		link->naming[i] = send_statement(link, &script->statements[i]);
		if (script->statements[i].stands_alone)
			send_sync(link);
		link->syncs_awaited += script->statements[i].stands_alone;
	}
	send_sync(link);
}

/* After a FATAL one there is no telling whether the commit had been made. */
static void
note_error(Link *link, const RemoteStatement *statement, const PGresult *result)
{
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);

	if (!code || strlen(code) != 5 || !severity)
	{
		link_break(link, NULL);
		return;
	}
	if (link->report.outcome != OUTCOME_DELIVERED ||
		(statement->tolerated && strcmp(code, statement->tolerated) == 0))
		return;

	bool rolled_back = strcmp(severity, "ERROR") == 0;
	int sqlstate = MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
	bool lacks_room = statement->prepares && (sqlstate == ERRCODE_OUT_OF_MEMORY ||
											  sqlstate == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE);
	bool refused =
		rolled_back && (user_function_refused(sqlstate) ||
						(link->script.lock_wait_refuses && sqlstate == ERRCODE_LOCK_NOT_AVAILABLE));

	snprintf(link->error, sizeof(link->error), "%.150s%s (SQLSTATE %s)",
			 PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY),
			 lacks_room ? "; raise max_prepared_transactions there" : "", code);
	link->report = (Report){refused ? OUTCOME_REFUSED : OUTCOME_FAILED, link->error,
							.no_effect = rolled_back, .refuses_step = refused};
	strlcpy(link->report.code, code, sizeof(link->report.code));
	snprintf(link->report.error_kind, sizeof(link->report.error_kind), "SQLSTATE %s", code);
}

static void
keep_answer(Link *link, PGresult *result)
{
	link->answer = result;
	link->report.answer = PQgetisnull(result, 0, 0) ? NULL : PQgetvalue(result, 0, 0);
	link->report.answer_size = PQgetlength(result, 0, 0);
	if (link->report.answer_size > MAX_ANSWER_SIZE)
		link->report = (Report){OUTCOME_FAILED, TOO_LARGE("the result")};
}

static bool
server_says(const Link *link, const char *setting)
{
	const char *value = PQparameterStatus(link->connection, setting);

	return value && strcmp(value, "on") == 0;
}

/* Connecting anew brings back what has been dropped, and finds a server that takes writes. */
static void
end_script(Link *link)
{
	const char *code = link->report.code;
	bool read_only = strcmp(code, READ_ONLY_TRANSACTION) == 0;

	link->broken |=
		read_only || strcmp(code, UNDEFINED_TABLE) == 0 || strcmp(code, UNDEFINED_STATEMENT) == 0;

	/* Otherwise it may be the function's own doing. */
	if (read_only &&
		(server_says(link, "in_hot_standby") || server_says(link, "default_transaction_read_only")))
		link->report.outcome = OUTCOME_UNREACHABLE;
}

/* An error leaves the transaction open. */
static void
note_sync(Link *link)
{
	if (link->syncs_awaited == 1 && PQtransactionStatus(link->connection) != PQTRANS_IDLE)
	{
		send_statement(link, &(RemoteStatement){"ROLLBACK"});
		send_sync(link);
	}
	else if (--link->syncs_awaited == 0)
		end_script(link);
}

/* Returns the number of the statement that it is of. */
static int
note_result(Link *link, ExecStatusType status)
{
	int index = link->results_seen;

	if (index >= link->script.length || !link->naming[index])
		return link->results_seen++;
	if (status == PGRES_COMMAND_OK)
		link->named.hashes[link->named.count++] = link->naming[index];
	link->naming[index] = 0;
	return index;
}

static void
take_result(Link *link, PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);
	int index = status == PGRES_PIPELINE_SYNC ? link->script.length : note_result(link, status);
	const RemoteStatement *statement =
		index < link->script.length ? &link->script.statements[index] : &(RemoteStatement){0};
	bool succeeding = status == PGRES_TUPLES_OK && link->report.outcome == OUTCOME_DELIVERED;

	if (succeeding && statement->if_empty && PQntuples(result) == 0)
		link->report = (Report){OUTCOME_FAILED, statement->if_empty, .no_effect = true};
	if (succeeding && statement->gives_answer && PQntuples(result) == 1)
	{
		keep_answer(link, result);
		return;
	}
	if (status == PGRES_PIPELINE_SYNC)
		note_sync(link);
	else if (status == PGRES_FATAL_ERROR)
		note_error(link, statement, result);
	PQclear(result);
}

uint32
link_advance(Link *link)
{
	if (!PQconsumeInput(link->connection))
		link_break(link, NULL);

	/* NULL comes between the results of two statements. */
	for (int nulls = 0; !link_is_done(link) && !PQisBusy(link->connection) && nulls < 2;)
	{
		PGresult *result = PQgetResult(link->connection);

		nulls = result ? 0 : nulls + 1;
		if (result)
			take_result(link, result);
	}

	int unsent = PQflush(link->connection);

	if (unsent < 0 || PQstatus(link->connection) != CONNECTION_OK)
		link_break(link, NULL);
	return unsent > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN;
}

void
link_close(Link *link)
{
	PQclear(link->answer);
	PQfinish(link->connection);
}
