/* Connects to the database of a postgres sink, and decides whose identity may be used for that. */
#ifndef DRIVERS_POSTGRES_CONNECT_H
#define DRIVERS_POSTGRES_CONNECT_H

#include <libpq-fe.h>

#include "drivers/driver.h"

#define REMOTE_ERROR_SIZE 256

typedef struct DialPlan DialPlan;

/* Raises if the connection string is malformed, or asks for what the sink is not entitled to. */
extern DialPlan *dial_plan(const char *conninfo, const char *password, const SinkFacts *sink);
extern void dial_check_hosts(const DialPlan *plan);

/* For a thread: it blocks.  Returns NULL with an error, or a connection that has the table. */
extern PGconn *dial(const DialPlan *plan, const char *receipts, char error[REMOTE_ERROR_SIZE]);
extern bool dial_is_direct(PGconn *connection);

extern void remote_copy_error(const PGconn *connection, char error[REMOTE_ERROR_SIZE]);

#endif
