#ifndef UTIL_JSON_TEXT_H
#define UTIL_JSON_TEXT_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

extern void json_write_text(StringInfo out, Jsonb *json);

#endif
