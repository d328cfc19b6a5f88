#include "postgres.h"

#include <openssl/evp.h>

#include "brokers/parts/nats_login.h"

#define MAX_INFO_SIZE 65536
#define MAX_CREDENTIALS_SIZE 32768

/* A seed is base32 of a two-byte prefix, an Ed25519 private key and a checksum. */
#define SEED_LENGTH 58
#define SEED_PREFIX_SIZE 2
#define KEY_SIZE 32
#define SIGNATURE_SIZE 64

char *
nats_json_value(char *json, const char *name)
{
	size_t size = strlen(name);

	for (char *at = json; (at = strstr(at, name)); at += size)
		if (at > json && at[-1] == '"' && at[size] == '"' && at[size + 1] == ':')
			return at + size + 2 + (at[size + 2] == ' ');
	return NULL;
}

char *
nats_json_string(char *json, const char *name)
{
	char *value = nats_json_value(json, name);

	if (!value || *value++ != '"')
		return NULL;
	value[strcspn(value, "\"")] = '\0';
	return value;
}

static bool
says(char *info, const char *name)
{
	const char *value = nats_json_value(info, name);

	return value && *value == 't';
}

static void
put_member(Wire *wire, const char *name, const char *value)
{
	if (!value)
		return;
	wire_put_text(wire, ",\"");
	wire_put_text(wire, name);
	wire_put_text(wire, "\":\"");
	for (const uint8 *c = (const uint8 *) value; *c; c++)
	{
		char text[8];

		snprintf(text, sizeof(text), *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
		wire_put_text(wire, text);
	}
	wire_put_text(wire, "\"");
}

static bool
decode_seed(const char *seed, uint8 *bytes)
{
	static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
	uint32 buffer = 0;
	int bits = 0;

	if (strspn(seed, alphabet) != SEED_LENGTH)
		return false;
	for (int i = 0; i < SEED_LENGTH; i++)
	{
		buffer = buffer << 5 | (uint32) (strchr(alphabet, seed[i]) - alphabet);
		bits += 5;
		if (bits >= 8)
			*bytes++ = (uint8) (buffer >> (bits -= 8));
	}
	return true;
}

static bool
put_signature(Wire *wire, const char *seed, const char *nonce)
{
	uint8 decoded[SEED_LENGTH];
	uint8 signature[SIGNATURE_SIZE];
	uint8 base64[2 * SIGNATURE_SIZE];
	size_t size = sizeof(signature);

	if (!decode_seed(seed, decoded))
		return false;

	EVP_PKEY *key =
		EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, decoded + SEED_PREFIX_SIZE, KEY_SIZE);
	EVP_MD_CTX *signer = EVP_MD_CTX_new();
	bool done = key && signer && EVP_DigestSignInit(signer, NULL, NULL, NULL, key) == 1 &&
				EVP_DigestSign(signer, signature, &size, (const uint8 *) nonce, strlen(nonce)) == 1;

	if (done && EVP_EncodeBlock(base64, signature, (int) size))
		put_member(wire, "sig", (char *) base64);
	EVP_MD_CTX_free(signer);
	EVP_PKEY_free(key);
	return done;
}

/* Cuts out the line after the next BEGIN mark, and moves past it. */
static char *
next_block(char **rest)
{
	char *mark = *rest ? strstr(*rest, "-BEGIN ") : NULL;

	*rest = mark ? strchr(mark, '\n') : NULL;
	if (!*rest)
		return NULL;
	(*rest)++;
	return strsep(rest, "\r\n");
}

/* The file has the user's JWT, then the seed that proves it. */
static void
put_credentials(Wire *wire, const char *path, const char *nonce)
{
	char text[MAX_CREDENTIALS_SIZE];
	FILE *file = fopen(path, "re");

	if (!file)
	{
		saga_outbox_break(wire->line, "could not read credentials_file: %m");
		return;
	}
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	(void) fclose(file);

	char *rest = text;
	const char *jwt = next_block(&rest);
	const char *seed = next_block(&rest);

	if (seed && put_signature(wire, seed, nonce ? nonce : ""))
		put_member(wire, "jwt", jwt);
	else
		saga_outbox_break(wire->line, "credentials_file does not have a JWT and a seed");
}

/* In nats://TOKEN@host, what has the place of a user is a token. */
static void
put_login(Wire *wire, const OutboxEndpoint *endpoint, const char *token)
{
	if (endpoint->password)
	{
		put_member(wire, "user", endpoint->username);
		put_member(wire, "pass", endpoint->password);
	}
	else if (!token)
		token = endpoint->username;
	put_member(wire, "auth_token", token);
}

static bool
read_info(Wire *wire, char info[MAX_INFO_SIZE])
{
	const char *end;

	while (!(end = memchr(wire->input, '\n', wire->input_size)) && wire->input_size < MAX_INFO_SIZE)
		if (!wire_await_greeting(wire))
			return false;
	snprintf(info, MAX_INFO_SIZE, "%.*s", end ? (int) (end - wire->input) : 0, wire->input);
	wire_consume(wire, wire->input_size);
	return true;
}

/* What is to be done about TLS when the INFO comes. */
typedef enum TlsNeed
{
	TLS_UNWANTED,
	TLS_WANTED,
	TLS_ESTABLISHED,
} TlsNeed;

static const char *
login_error(char *info, TlsNeed tls)
{
	if (strncmp(info, "INFO ", strlen("INFO ")) != 0 || !nats_json_value(info, "max_payload"))
		return NOT_NATS;
	if (tls == TLS_UNWANTED && says(info, "tls_required"))
		return "the server requires TLS";
	if (tls == TLS_WANTED && !says(info, "tls_required") && !says(info, "tls_available"))
		return "the server does not offer TLS";
	return says(info, "headers") ? NULL : "the server is too old to have headers";
}

static bool
accept_info(Wire *wire, char info[MAX_INFO_SIZE], TlsNeed tls)
{
	const char *problem = read_info(wire, info) ? login_error(info, tls) : NULL;

	if (problem)
		saga_outbox_break(wire->line, "%s", problem);
	return !saga_outbox_is_broken(wire->line);
}

/*
 * A server with handshake_first, or a proxy that ends TLS, waits for our hello before it sends
 * anything.  Any other sends its INFO in the clear, and then finds our hello.  So sending that at
 * once suits both.
 */
static bool
greet_with_tls(Wire *wire, const OutboxEndpoint *endpoint, char info[MAX_INFO_SIZE])
{
	if (!wire_begin_tls(wire, endpoint) || !wire_read_clear_line(wire))
		return false;
	if (wire->input_size > 0)
		return accept_info(wire, info, TLS_WANTED) && wire_finish_tls(wire);
	return wire_finish_tls(wire) && accept_info(wire, info, TLS_ESTABLISHED);
}

bool
nats_log_in(Wire *wire, const OutboxEndpoint *endpoint, const NatsConfig *config,
			size_t *max_payload)
{
	char info[MAX_INFO_SIZE];

	if (endpoint->tls ? !greet_with_tls(wire, endpoint, info)
					  : !accept_info(wire, info, TLS_UNWANTED))
		return false;
	*max_payload = strtoul(nats_json_value(info, "max_payload"), NULL, 10);
	wire_put_text(wire, "CONNECT {\"name\":\"saga_outbox\",\"verbose\":false,\"headers\":true,"
						"\"no_responders\":true");
	put_login(wire, endpoint, config->token);
	if (config->credentials_file)
		put_credentials(wire, config->credentials_file, nats_json_string(info, "nonce"));
	wire_put_text(wire, "}\r\n");
	return !saga_outbox_is_broken(wire->line);
}
