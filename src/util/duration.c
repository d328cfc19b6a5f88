#include "postgres.h"

#include "utils/datetime.h"

#include "util/duration.h"
#include "util/text.h"

/* Far enough to mean "for ever", near enough to add to any timestamp. */
#define LONGEST_DURATION (1000 * 365.25 * USECS_PER_DAY)

static Duration
total(double months, double days, int64 microseconds)
{
	double sum = (months * DAYS_PER_MONTH + days) * USECS_PER_DAY + (double) microseconds;

	return (Duration) Max(Min(sum, LONGEST_DURATION), -LONGEST_DURATION);
}

Duration
duration_from_interval(const Interval *interval)
{
	return total(interval->month, interval->day, interval->time);
}

/*
 * Reads any spelling that the type interval does.  Returns why it cannot, as a sentence, or NULL.
 * It never raises, since settings are checked outside transactions.
 */
const char *
duration_parse(const char *string, Duration *result)
{
	char *trimmed = text_trim(string);
	struct pg_itm_in parts = {0};
	char work[256];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int count;
	int kind;
	char *end;

	if (strtod(trimmed, &end) != 0 && *end == '\0')
		return "A duration needs a unit, as in \"500ms\", \"30s\" or \"2 min\".";

	int error = ParseDateTime(trimmed, work, sizeof(work), fields, types, MAXDATEFIELDS, &count);

	if (error == 0)
		error = DecodeInterval(fields, types, count, INTERVAL_FULL_RANGE, &kind, &parts);
	if (error == DTERR_BAD_FORMAT)
	{
		for (char *c = trimmed; *c; c++)
			*c = (char) pg_ascii_toupper(*c);
		error = DecodeISO8601Interval(trimmed, &kind, &parts);
	}
	if (error != 0 || kind != DTK_DELTA)
		return "Write a duration as in \"500ms\", \"30s\" or \"2 min\".";

	*result = total(parts.tm_year * 12.0 + parts.tm_mon, parts.tm_mday, parts.tm_usec);
	return *result < 0 ? "A duration cannot be negative." : NULL;
}
