/* The options of an HTTP sink. */
#ifndef DRIVERS_HTTP_CONFIG_H
#define DRIVERS_HTTP_CONFIG_H

#include "drivers/driver.h"
#include "drivers/http/transfer.h"

#define ID_PLACEHOLDER "{id}"

typedef enum HttpFormat
{
	FORMAT_PAYLOAD,
	FORMAT_ENVELOPE,
	FORMAT_BATCH,
	FORMAT_CLOUDEVENTS,
	FORMAT_CLOUDEVENTS_BINARY,
	FORMAT_CLOUDEVENTS_BATCH,
} HttpFormat;

typedef enum HttpProtocol
{
	PROTOCOL_PLAIN,
	PROTOCOL_DTM,
} HttpProtocol;

typedef struct HttpConfig
{
	char *url;
	int format;
	int protocol;
	int batch_size;
	char *source;
	Jsonb *headers;
	JsonbValue *secrets;

	char *username;
	char *password;
	char *bearer_token;
	Jsonb *oauth2;

	char *ca_file;
	char *cert_file;
	char *key_file;
	char *key_password;
	char *proxy;

	bool asks_own_host; /* it is for questions, to where the sink sends */
} HttpConfig;

typedef struct HttpTarget
{
	const HttpConfig *config;
	const char *url;
	const char *first_hop; /* the host, or the proxy's */
	HttpReuse *reuse;      /* NULL without TLS */
} HttpTarget;

extern const Option http_options[];

static inline bool
format_is_batch(HttpFormat format)
{
	return format == FORMAT_BATCH || format == FORMAT_CLOUDEVENTS_BATCH;
}

extern void http_config_check(const void *options, const SinkFacts *sink);
extern void http_config_check_url(const char *option, const char *url);
extern HttpConfig *http_config_for_questions(const char *verify, const HttpConfig *of_sink);
extern int http_config_count_credentials(const HttpConfig *config);
extern HttpTarget http_config_target(const HttpConfig *config, const char *url);
extern void http_config_prepare_transfer(const HttpTarget *target, HttpTransfer *transfer);

#endif
