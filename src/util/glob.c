#include "postgres.h"

#include "util/glob.h"

/*
 * "*" matches any run of characters and nothing else is special, which rules out fnmatch() and
 * LIKE.  Only the latest star is ever backtracked to, so the time is at most pattern x text.
 */
bool
glob_matches(const char *pattern, const char *text)
{
	const char *after_star = NULL;
	const char *star_text = NULL;

	while (*text)
	{
		if (*pattern == '*')
		{
			after_star = ++pattern;
			star_text = text;
		}
		else if (*pattern == *text)
		{
			pattern++;
			text++;
		}
		else if (after_star)
		{
			pattern = after_star;
			text = ++star_text;
		}
		else
			return false;
	}
	return pattern[strspn(pattern, "*")] == '\0';
}
