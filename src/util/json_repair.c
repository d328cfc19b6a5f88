#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "util/json_repair.h"

#define REPLACEMENT_CHARACTER 0xFFFD
#define ESCAPE_LENGTH 6 /* \uXXXX */

/* It is replaced like any other zero. */
#define NO_CHARACTER 0

typedef struct Reader
{
	const unsigned char *at;
	const unsigned char *end;
} Reader;

static bool
skip_prefix(Reader *in, const char *prefix)
{
	size_t length = strlen(prefix);

	if ((size_t) (in->end - in->at) < length || memcmp(in->at, prefix, length) != 0)
		return false;
	in->at += length;
	return true;
}

static void
append_character(StringInfo out, pg_wchar character)
{
	unsigned char bytes[MAX_MULTIBYTE_CHAR_LEN];

	unicode_to_utf8(character, bytes);
	appendBinaryStringInfo(out, (char *) bytes, pg_utf_mblen(bytes));
}

/* Surrogates become escapes, so that they are paired in one place. */
static Reader
utf16_to_utf8(Reader in, bool big_endian)
{
	StringInfo out = makeStringInfo();

	for (; in.end - in.at >= 2; in.at += 2)
	{
		pg_wchar unit = in.at[!big_endian] << 8 | in.at[big_endian];

		if (is_utf16_surrogate_first(unit) || is_utf16_surrogate_second(unit))
			appendStringInfo(out, "\\u%04x", unit);
		else
			append_character(out, unit);
	}
	return (Reader){(unsigned char *) out->data, (unsigned char *) out->data + out->len};
}

static bool
peek_escape(const Reader *in, pg_wchar *unit)
{
	char digits[5] = {0};

	if (in->end - in->at < ESCAPE_LENGTH || in->at[0] != '\\' || in->at[1] != 'u')
		return false;
	memcpy(digits, in->at + 2, 4);
	*unit = (pg_wchar) strtoul(digits, NULL, 16);
	return strspn(digits, "0123456789abcdefABCDEF") == 4;
}

/* The reader is at the escape of this unit. */
static pg_wchar
read_escaped(Reader *in, pg_wchar unit)
{
	pg_wchar second;

	in->at += ESCAPE_LENGTH;
	if (!is_utf16_surrogate_first(unit))
		return is_utf16_surrogate_second(unit) ? NO_CHARACTER : unit;
	if (!peek_escape(in, &second) || !is_utf16_surrogate_second(second))
		return NO_CHARACTER;
	in->at += ESCAPE_LENGTH;
	return surrogate_pair_to_codepoint(unit, second);
}

static pg_wchar
read_plain(Reader *in)
{
	const unsigned char *start = in->at;
	int length = pg_utf_mblen(start);
	bool legal = length <= in->end - start && pg_utf8_islegal(start, length);

	in->at += legal ? length : 1;
	return legal ? utf8_to_unicode(start) : NO_CHARACTER;
}

static bool
can_hold(int encoding, pg_wchar character)
{
	if (character < 0x80 || encoding == PG_UTF8 || encoding == PG_SQL_ASCII)
		return character != NO_CHARACTER;

	Oid conversion = FindDefaultConversionProc(PG_UTF8, encoding);
	unsigned char bytes[MAX_MULTIBYTE_CHAR_LEN];
	unsigned char converted[MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1];

	unicode_to_utf8(character, bytes);
	return OidIsValid(conversion) &&
		   pg_do_encoding_conversion_buf(conversion, PG_UTF8, encoding, bytes, pg_utf_mblen(bytes),
										 converted, sizeof(converted), true) > 0;
}

RepairedJson
json_repair(const char *bytes, size_t size, int encoding)
{
	Reader in = {(const unsigned char *) bytes, (const unsigned char *) bytes + size};
	bool has_replacement = can_hold(encoding, REPLACEMENT_CHARACTER);
	const char *substitute = NULL;
	StringInfo out = makeStringInfo();

	if (skip_prefix(&in, "\xFE\xFF"))
		in = utf16_to_utf8(in, true);
	else if (skip_prefix(&in, "\xFF\xFE"))
		in = utf16_to_utf8(in, false);
	else
		skip_prefix(&in, "\xEF\xBB\xBF");
	while (in.at < in.end)
	{
		pg_wchar unit;
		bool escaped = peek_escape(&in, &unit);
		pg_wchar character = escaped ? read_escaped(&in, unit) : read_plain(&in);

		if (!can_hold(encoding, character))
		{
			substitute = has_replacement ? "U+FFFD" : "\"?\"";
			append_character(out, has_replacement ? REPLACEMENT_CHARACTER : '?');
		}
		else if (escaped && character < 0x80) /* SQL_ASCII takes no other escapes */
			appendStringInfo(out, "\\u%04x", character);
		else if (character == '\\' && skip_prefix(&in, "\\"))
			appendStringInfoString(out, "\\\\");
		else
			append_character(out, character);
	}
	return (RepairedJson){out->data, out->len, substitute};
}
