#include "postgres.h"

#include <fnmatch.h>

#include "unit.h"
#include "util/glob.h"

static void
random_text(char *text, int longest, const char *alphabet)
{
	int length = random_below(longest + 1);

	for (int i = 0; i < length; i++)
		text[i] = alphabet[random_below((int) strlen(alphabet))];
	text[length] = '\0';
}

static bool
agrees_with_fnmatch(void)
{
	char pattern[8];
	char text[10];

	random_text(pattern, sizeof(pattern) - 1, "ab.**");
	random_text(text, sizeof(text) - 1, "ab.");
	return glob_matches(pattern, text) == (fnmatch(pattern, text, 0) == 0);
}

void
test_glob(void)
{
	check_property(agrees_with_fnmatch, 50000, "stars match as in fnmatch()");
	check(!glob_matches("a?", "ab") && !glob_matches("[a]", "a") && !glob_matches("a%", "ab") &&
			  glob_matches("a\\*", "a\\b"),
		  "nothing but the star is special");
}
