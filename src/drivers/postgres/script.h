/*
 * The statements with which a postgres sink carries out a request.  A receipt commits with the
 * function's work in the other database, which makes a repeat harmless.
 */
#ifndef DRIVERS_POSTGRES_SCRIPT_H
#define DRIVERS_POSTGRES_SCRIPT_H

#include "drivers/driver.h"

#define MAX_SCRIPT_LENGTH 10
#define MAX_SCRIPT_ARGUMENTS 8

/* Of the prepared transactions of two-phase steps. */
#define BRANCH_NAME_PREFIX "saga_outbox_"

/* Names are quoted, and in UTF-8. */
typedef struct ScriptNames
{
	const char *sink;
	const char *function; /* NULL if the sink is for sagas only */
	const char *receipts;
} ScriptNames;

typedef struct ScriptStatement
{
	const char *sql;
	const char *arguments[MAX_SCRIPT_ARGUMENTS]; /* up to the first NULL */
	bool gives_answer;
	bool stands_alone; /* it cannot run in a transaction, so the next ones run even if it fails */
	const char *tolerated;   /* a SQLSTATE that is no failure; or NULL */
	const char *if_repeated; /* a SQLSTATE that calls for the script for a repeat; or NULL */
	const char *if_empty;    /* the error if it returns no row; or NULL */
	bool prepares;
	bool keeps_rows; /* in binary format, for the caller */
} ScriptStatement;

typedef struct Script
{
	ScriptStatement statements[MAX_SCRIPT_LENGTH];
	int length;
	Duration timeout;
	bool for_repeat;
	bool lock_wait_refuses; /* the step, rather than being worth another attempt */
	const char *refusal;    /* why the request cannot be carried out; or NULL */
} Script;

/*
 * Allocates in the current memory context.  The script for a first time is cheaper, and fails with
 * no effect if the request has been carried out before.  The one for a repeat is right either way.
 */
extern Script script_for(const Request *request, const ScriptNames *names, Duration timeout,
						 bool for_repeat);

#endif
