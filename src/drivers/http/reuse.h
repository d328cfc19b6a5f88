/*
 * Decides how long connections are reused, so that a sink follows DNS and its certificates' files,
 * and leaves a connection that has gone silent.
 *
 * libcurl ends a connection's life only while it is idle, and keeps an HTTP/2 connection whose
 * requests time out.  It has no call to retire one, but it never shares a connection between IPv6
 * scopes, whatever the address family.  So the scope serves as the number of a generation. Requests
 * of a new generation get new connections, while those in flight on the old ones go on to their
 * end.  The kernel ignores the scope except for link-local addresses, which are refused.
 */
#ifndef DRIVERS_HTTP_REUSE_H
#define DRIVERS_HTTP_REUSE_H

#include <curl/curl.h>

#include "util/clock.h"

/* Of one URL with TLS, which HTTP/2 needs.  It starts zeroed. */
typedef struct HttpReuse
{
	uint32 generation;
	Instant renew_at;
	bool is_http1; /* as of the latest answer; libcurl then needs no help */
} HttpReuse;

extern void http_reuse_configure(CURL *handle, bool has_certificate_files);

/* The generation for a request that starts now; never 0. */
extern uint32 http_reuse_generation(HttpReuse *reuse);
extern void http_reuse_note_answer(HttpReuse *reuse, CURL *handle);
extern void http_reuse_note_time_out(HttpReuse *reuse, uint32 generation);

#endif
