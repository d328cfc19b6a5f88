#ifndef UTIL_SETTINGS_H
#define UTIL_SETTINGS_H

#include "util/clock.h"

extern Duration setting_retention;
extern Duration setting_backlog_alert_after;
extern int setting_max_payload_size;

extern void settings_define(void);

#endif
