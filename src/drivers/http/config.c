#include "postgres.h"

#include "drivers/http/headers.h"
#include "drivers/http/oauth.h"
#include "drivers/network.h"
#include "public/driver.h"
#include "util/url.h"

#define refuse(...) ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), __VA_ARGS__)

static const char *const formats[] = {
	"payload", "envelope", "batch", "cloudevents", "cloudevents_binary", "cloudevents_batch", NULL};

static const char *const protocols[] = {"plain", "dtm", NULL};

const Option http_options[] = {
	{"url", OPTION_TEXT, offsetof(HttpConfig, url), .required = true, .secret = true},
	{"format", OPTION_CHOICE, offsetof(HttpConfig, format), "payload", .choices = formats},
	{"protocol", OPTION_CHOICE, offsetof(HttpConfig, protocol), "plain", .choices = protocols},
	{"batch_size", OPTION_INTEGER, offsetof(HttpConfig, batch_size), "100", 1, 10000},
	{"source", OPTION_TEXT, offsetof(HttpConfig, source)},
	{"headers", OPTION_OBJECT, offsetof(HttpConfig, headers), .secret = true},
	{"secret", OPTION_ANY, offsetof(HttpConfig, secrets), .secret = true},
	{"username", OPTION_TEXT, offsetof(HttpConfig, username), .secret = true},
	{"password", OPTION_TEXT, offsetof(HttpConfig, password), .secret = true},
	{"bearer_token", OPTION_TEXT, offsetof(HttpConfig, bearer_token), .secret = true},
	{"oauth2", OPTION_OBJECT, offsetof(HttpConfig, oauth2), .secret = true},
	{"ca_file", OPTION_FILE, offsetof(HttpConfig, ca_file)},
	{"cert_file", OPTION_FILE, offsetof(HttpConfig, cert_file)},
	{"key_file", OPTION_FILE, offsetof(HttpConfig, key_file)},
	{"key_password", OPTION_TEXT, offsetof(HttpConfig, key_password), .secret = true},
	{"proxy", OPTION_TEXT, offsetof(HttpConfig, proxy), .secret = true},
	{NULL},
};

/* libcurl would also take one slash after the scheme, or three. */
static bool
has_two_slashes(const char *url)
{
	const char *colon = strchr(url, ':');

	return colon && strspn(colon + 1, "/") == 2;
}

static Url
parse(const char *option, const char *text)
{
	Url url;

	if (!has_two_slashes(text) || !url_parse(text, &url) ||
		(strcmp(url.scheme, "http") != 0 && strcmp(url.scheme, "https") != 0))
		refuse(errmsg("invalid value for option \"%s\"", option),
			   errdetail("It must be a well-formed URL that begins with http:// or https://."));
	return url;
}

void
http_config_check_url(const char *option, const char *url)
{
	network_check_host(parse(option, url).host);
}

int
http_config_count_credentials(const HttpConfig *config)
{
	return (parse("url", config->url).user != NULL) + (config->username != NULL) +
		   (config->bearer_token != NULL) + (config->oauth2 != NULL) +
		   (headers_find(headers_list(config->headers), "authorization") != NULL);
}

void
http_config_check(const void *options, const SinkFacts *sink)
{
	const HttpConfig *config = options;

	http_config_check_url("url", config->url);
	if (config->proxy)
		http_config_check_url("proxy", config->proxy);
	if (config->headers)
		http_headers_check(config->headers);
	if (config->oauth2)
		oauth_check(config->oauth2);
	(void) signature_read_keys(config->secrets);

	if (http_config_count_credentials(config) > 1)
		refuse(errmsg("the sink has more than one way to authenticate"),
			   errhint("Keep one of \"username\", \"bearer_token\", \"oauth2\", a user in the URL "
					   "and an Authorization header, and set the others to null."));
	if (config->protocol == PROTOCOL_DTM && config->format != FORMAT_PAYLOAD)
		refuse(errmsg("protocol \"dtm\" needs format \"payload\""));
	if (config->password && !config->username)
		refuse(errmsg("option \"password\" needs \"username\""));
	if (config->key_file && !config->cert_file)
		refuse(errmsg("option \"key_file\" needs \"cert_file\""));
}

/* A path is asked of an HTTP sink's own host, with its credentials.  Other hosts get none. */
HttpConfig *
http_config_for_questions(const char *verify, const HttpConfig *of_sink)
{
	HttpConfig *config = palloc0(sizeof(HttpConfig));

	if (of_sink && *verify == '/')
	{
		(void) parse("url", of_sink->url);

		const char *authority = strstr(of_sink->url, "//") + 2;

		*config = *of_sink;
		config->asks_own_host = true;
		verify = psprintf("%.*s%s", (int) (authority + strcspn(authority, "/?#") - of_sink->url),
						  of_sink->url, verify);
	}
	if (!strstr(verify, ID_PLACEHOLDER))
		refuse(errmsg("invalid value for option \"verify\""),
			   errdetail("It must be a URL with " ID_PLACEHOLDER " where the message's id goes."));
	(void) parse("verify", verify);
	config->url = pstrdup(verify);
	config->proxy = of_sink ? of_sink->proxy : NULL;
	return config;
}

/* For the sink's own URL, or its token service's.  Behind a proxy only the name can be judged. */
HttpTarget
http_config_target(const HttpConfig *config, const char *url)
{
	Url parts = parse("url", url);
	const char *refusal = config->proxy ? saga_outbox_refusal(parts.host, NULL) : NULL;

	if (refusal)
		refuse(errmsg("%s", refusal));
	return (HttpTarget){config, url,
						config->proxy ? parse("proxy", config->proxy).host : parts.host,
						strcmp(parts.scheme, "https") == 0 ? palloc0(sizeof(HttpReuse)) : NULL};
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

void
http_config_prepare_transfer(const HttpTarget *target, HttpTransfer *transfer)
{
	const HttpConfig *config = target->config;

	http_transfer_prepare(transfer, target->first_hop);
	curl_easy_setopt(transfer->handle, CURLOPT_URL, target->url);
	http_reuse_configure(transfer->handle, config->ca_file || config->cert_file);
	transfer->reuse = target->reuse;

	/* Neither of these may come from the environment. */
	curl_easy_setopt(transfer->handle, CURLOPT_PROXY, config->proxy ? config->proxy : "");
	if (config->proxy)
		curl_easy_setopt(transfer->handle, CURLOPT_NOPROXY, "");
	if (config->proxy && config->ca_file)
		curl_easy_setopt(transfer->handle, CURLOPT_PROXY_CAINFO, config->ca_file);
	if (target->reuse)
		configure_tls(transfer->handle, config);
}
