#include "postgres.h"

#include "common/base64.h"
#include "common/hmac.h"
#include "common/sha2.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "drivers/http/signature.h"
#include "util/json.h"
#include "util/text.h"

#define SECRET_PREFIX "whsec_"
#define MAX_SECRETS 8
#define MIN_KEY_SIZE 16 /* a password can pass for base64 */

static StringInfo
decode_secret(const char *secret)
{
	char *text = text_trim(secret);

	if (strncmp(text, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0)
		text += strlen(SECRET_PREFIX);
	text = psprintf("%s%.*s", text, (int) (-strlen(text) % 4), "===");

	StringInfo key = makeStringInfo();
	int room = pg_b64_dec_len((int) strlen(text));

	enlargeStringInfo(key, room);
	key->len = pg_b64_decode(text, (int) strlen(text), (void *) key->data, room);
	return key->len >= MIN_KEY_SIZE ? key : NULL;
}

/* A list of StringInfo.  Takes NULL, one secret or an array of them. */
List *
signature_read_keys(JsonbValue *secrets)
{
	List *keys = secrets ? json_as_list(secrets) : NIL;
	bool valid = !secrets || (keys != NIL && list_length(keys) <= MAX_SECRETS);
	ListCell *cell;

	foreach(cell, keys)
	{
		const char *secret = json_scalar_text(lfirst(cell));

		lfirst(cell) = secret ? decode_secret(secret) : NULL;
		valid &= lfirst(cell) != NULL;
	}
	if (!valid)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"secret\""),
			errdetail("It must be \"" SECRET_PREFIX
					  "\" and a key of %d bytes or more in base64, or a list of up to %d of those.",
					  MIN_KEY_SIZE, MAX_SECRETS),
			errhint("\"openssl rand -base64 32\" makes a key."));
	return keys;
}

/* The server's HMAC wants a resource owner, and outside a transaction there is none. */
static pg_hmac_ctx *
get_hmac(void)
{
	static pg_hmac_ctx *hmac;
	ResourceOwner usual = CurrentResourceOwner;

	if (hmac)
		return hmac;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	CurrentResourceOwner = ResourceOwnerCreate(NULL, "signatures");
	hmac = pg_hmac_create(PG_SHA256);
	CurrentResourceOwner = usual;
	MemoryContextSwitchTo(caller);
	return hmac;
}

/* The value of webhook-signature: one signature for each key. */
char *
signature_make(List *keys, const char *id, const char *timestamp, const char *body,
			   size_t body_size)
{
	pg_hmac_ctx *hmac = get_hmac();
	char *preamble = psprintf("%s.%s.", id, timestamp);
	StringInfoData header;
	ListCell *cell;

	initStringInfo(&header);
	foreach(cell, keys)
	{
		StringInfo key = lfirst(cell);
		uint8 digest[PG_SHA256_DIGEST_LENGTH];

		if (pg_hmac_init(hmac, (uint8 *) key->data, key->len) < 0 ||
			pg_hmac_update(hmac, (uint8 *) preamble, strlen(preamble)) < 0 ||
			pg_hmac_update(hmac, (const uint8 *) body, body_size) < 0 ||
			pg_hmac_final(hmac, digest, sizeof(digest)) < 0)
			elog(ERROR, "could not sign a request: %s", pg_hmac_error(hmac));
		appendStringInfoString(&header, header.len > 0 ? " v1," : "v1,");
		text_append_base64(&header, digest, sizeof(digest));
	}
	return header.data;
}
