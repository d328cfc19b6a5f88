#include "postgres.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "utils/bytea.h"
#include "utils/float.h"

#include "watch/text_style.h"

typedef struct TextStyle
{
	pg_tz *zone;
	int dates;
	int intervals;
	int float_digits;
	int bytes;
} TextStyle;

/* This runs for every row, where going through the settings' machinery would cost too much. */
static TextStyle
exchange(TextStyle style)
{
	TextStyle old = {session_timezone, DateStyle, IntervalStyle, extra_float_digits, bytea_output};

	session_timezone = style.zone;
	DateStyle = style.dates;
	IntervalStyle = style.intervals;
	extra_float_digits = style.float_digits;
	bytea_output = style.bytes;
	return old;
}

void
with_fixed_text_style(void (*function)(void *arg), void *arg)
{
	static pg_tz *utc;

	if (!utc)
		utc = pg_tzset("GMT");

	TextStyle usual =
		exchange((TextStyle){utc, USE_ISO_DATES, INTSTYLE_POSTGRES, 1, BYTEA_OUTPUT_HEX});

	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		(void) exchange(usual);
	}
	PG_END_TRY();
}
