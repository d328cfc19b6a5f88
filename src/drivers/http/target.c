#include "postgres.h"

#include "drivers/http/target.h"
#include "drivers/network.h"

static void
free_parsed_url(void *parsed)
{
	curl_url_cleanup(parsed);
}

/* It lasts as long as the current memory context.  NULL if libcurl cannot parse it. */
static CURLU *
parse_once(const char *url)
{
	MemoryContextCallback *cleanup = palloc(sizeof(MemoryContextCallback));
	CURLU *parsed = curl_url();

	*cleanup = (MemoryContextCallback){free_parsed_url, parsed};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, cleanup);
	return curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK ? parsed : NULL;
}

/* A proxy resolves the name itself, so behind one the address rule can check only the name. */
HttpTarget
http_target_make(const HttpConfig *config, const char *url, Reach reach)
{
	Url parts = http_config_parse_url("url", url);
	const char *refusal = config->proxy ? network_refusal(reach, parts.host, NULL) : NULL;

	if (refusal)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", refusal));
	return (HttpTarget){config,
						url,
						parse_once(url),
						config->proxy ? http_config_parse_url("proxy", config->proxy).host
									  : parts.host,
						strcmp(parts.scheme, "https") == 0 ? palloc0(sizeof(HttpReuse)) : NULL,
						reach};
}

static void
configure_tls(CURL *handle, const HttpConfig *config)
{
	const char *bundle = config->ca_file;

#if CURL_AT_LEAST_VERSION(7, 84, 0)
	if (!bundle)
		curl_easy_getinfo(handle, CURLINFO_CAINFO, &bundle);
#endif

	/* With a directory as well, libcurl parses the whole bundle again for every connection. */
	if (bundle)
	{
		curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
		curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
	curl_easy_setopt(handle, CURLOPT_SSLCERT, config->cert_file);
	curl_easy_setopt(handle, CURLOPT_SSLKEY, config->key_file);

	/* Without one, OpenSSL would ask at the terminal for an encrypted key's. */
	curl_easy_setopt(handle, CURLOPT_KEYPASSWD, config->key_password ? config->key_password : "");

	/* See whether the first connection speaks HTTP/2 before opening more. */
	curl_easy_setopt(handle, CURLOPT_PIPEWAIT, 1L);
}

/* Given text, libcurl parses it for every request.  Its versions differ in which option prevails.
 */
void
http_target_set_url(const HttpTarget *target, HttpTransfer *transfer, const char *url)
{
	CURLU *parsed = url == target->url ? target->parsed_url : NULL;

	curl_easy_setopt(transfer->handle, CURLOPT_CURLU, parsed);
	curl_easy_setopt(transfer->handle, CURLOPT_URL, parsed ? NULL : url);
}

void
http_target_prepare(const HttpTarget *target, HttpTransfer *transfer)
{
	const HttpConfig *config = target->config;

	http_transfer_prepare(transfer, target->first_hop, target->reach);
	http_target_set_url(target, transfer, target->url);
	http_reuse_configure(transfer->handle, config->ca_file || config->cert_file);
	transfer->reuse = target->reuse;
	if (config->version == HTTP_VERSION_1_1)
		curl_easy_setopt(transfer->handle, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);

	/* Neither of these may come from the environment. */
	curl_easy_setopt(transfer->handle, CURLOPT_PROXY, config->proxy ? config->proxy : "");
	curl_easy_setopt(transfer->handle, CURLOPT_NOPROXY, "");
	if (config->proxy && config->ca_file)
		curl_easy_setopt(transfer->handle, CURLOPT_PROXY_CAINFO, config->ca_file);
	if (target->reuse)
		configure_tls(transfer->handle, config);
}
