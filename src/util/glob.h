#ifndef UTIL_GLOB_H
#define UTIL_GLOB_H

extern bool glob_matches(const char *pattern, const char *text);

#endif
