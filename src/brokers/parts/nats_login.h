/* How a NATS connection begins: the server's INFO and perhaps TLS, in either order, then our
 * CONNECT. */
#ifndef BROKERS_NATS_LOGIN_H
#define BROKERS_NATS_LOGIN_H

#include "brokers/parts/wire.h"

#define NOT_NATS "the answer is not in the NATS protocol"

typedef struct NatsConfig
{
	char *token;
	char *credentials_file;
} NatsConfig;

/* Leaves the CONNECT in the wire's output.  False if the line has broken. */
extern bool nats_log_in(Wire *wire, const OutboxEndpoint *endpoint, const NatsConfig *config,
						size_t *max_payload);

/* Enough for the JSON that the server writes: where a member's value begins, or NULL. */
extern char *nats_json_value(char *json, const char *name);

/* The same for a string, at whose first quote the JSON is cut off. */
extern char *nats_json_string(char *json, const char *name);

#endif
