/* How to reach one URL of a sink: through which proxy, and with which certificates. */
#ifndef DRIVERS_HTTP_TARGET_H
#define DRIVERS_HTTP_TARGET_H

#include "drivers/http/config.h"
#include "drivers/http/transfer.h"

typedef struct HttpTarget
{
	const HttpConfig *config;
	const char *url;
	CURLU *parsed_url;     /* shared by its transfers, which only read it */
	const char *first_hop; /* the host, or the proxy's */
	HttpReuse *reuse;      /* NULL without TLS */
	Reach reach;
} HttpTarget;

/* The URL is the sink's own, or its token service's. */
extern HttpTarget http_target_make(const HttpConfig *config, const char *url, Reach reach);
extern void http_target_prepare(const HttpTarget *target, HttpTransfer *transfer);

/* For the next requests of a prepared transfer: the target's own URL, or one made from it. */
extern void http_target_set_url(const HttpTarget *target, HttpTransfer *transfer, const char *url);

#endif
