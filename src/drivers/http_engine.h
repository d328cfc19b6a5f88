/* Runs libcurl transfers, for all HTTP sinks, inside the dispatcher's event loop. */
#ifndef DRIVERS_HTTP_ENGINE_H
#define DRIVERS_HTTP_ENGINE_H

#include <curl/curl.h>

typedef struct HttpTransfer HttpTransfer;

struct HttpTransfer
{
	CURL *handle;
	void (*on_done)(HttpTransfer *transfer, CURLcode code); /* called outside libcurl */
	const char *refusal; /* why we did not let it connect, which libcurl cannot know; or NULL */
};

/* Gives the transfer a handle, which can be started any number of times. */
extern void http_engine_create(HttpTransfer *transfer);
extern void http_engine_start(HttpTransfer *transfer);
extern void http_engine_flush(void);
extern void http_engine_destroy(HttpTransfer *transfer);

#endif
