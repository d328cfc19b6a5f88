#include "postgres.h"

#include "drivers/http/reuse.h"

/* A connection that another sink has opened is taken over for one more lifetime: 110 s in all. */
#define LIFETIME_SECONDS 50L
#define CACHE_SECONDS 10L

/* Generations below this go by the clock, so sinks with one host go on sharing connections. */
#define FIRST_OWN_GENERATION (1 << 30)

void
http_reuse_configure(CURL *handle, bool has_certificate_files)
{
	curl_easy_setopt(handle, CURLOPT_MAXLIFETIME_CONN, LIFETIME_SECONDS);
	curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, CACHE_SECONDS);
	if (!has_certificate_files)
		return;

	/* A resumed session shows and checks no certificate. */
	curl_easy_setopt(handle, CURLOPT_SSL_SESSIONID_CACHE, 0L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	curl_easy_setopt(handle, CURLOPT_CA_CACHE_TIMEOUT, CACHE_SECONDS);
#endif
}

uint32
http_reuse_generation(HttpReuse *reuse)
{
	if (reuse->is_http1)
		return reuse->generation;

	Instant now = clock_now();

	if (now >= reuse->renew_at)
	{
		reuse->generation = 1 + (uint32) (now / SECONDS(LIFETIME_SECONDS));
		reuse->renew_at = now + SECONDS(LIFETIME_SECONDS);
	}
	return reuse->generation;
}

void
http_reuse_note_answer(HttpReuse *reuse, CURL *handle)
{
	long version = 0;

	curl_easy_getinfo(handle, CURLINFO_HTTP_VERSION, &version);
	reuse->is_http1 = version == CURL_HTTP_VERSION_1_0 || version == CURL_HTTP_VERSION_1_1;
}

/* The other requests on a silent connection time out later, and must not retire its successor. */
void
http_reuse_note_time_out(HttpReuse *reuse, uint32 generation)
{
	static uint32 retirements;

	if (reuse->is_http1 || generation != reuse->generation)
		return;
	reuse->generation = FIRST_OWN_GENERATION + retirements++ % FIRST_OWN_GENERATION;
	reuse->renew_at = clock_now() + SECONDS(LIFETIME_SECONDS);
}
