/* Signatures as in Standard Webhooks (https://www.standardwebhooks.com). */
#ifndef DRIVERS_HTTP_SIGNATURE_H
#define DRIVERS_HTTP_SIGNATURE_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern List *signature_read_keys(JsonbValue *secrets);
extern char *signature_make(List *keys, const char *id, const char *timestamp, const char *body,
							size_t body_size);

#endif
