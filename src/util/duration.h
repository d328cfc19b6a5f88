#ifndef UTIL_DURATION_H
#define UTIL_DURATION_H

#include "util/clock.h"

extern const char *duration_parse(const char *string, Duration *result);
extern Duration duration_from_interval(const Interval *interval);

#endif
