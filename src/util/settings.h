#ifndef UTIL_SETTINGS_H
#define UTIL_SETTINGS_H

#include "util/clock.h"

#define MAX_DISPATCHERS 16
#define MAX_EXECUTORS 64

extern Duration setting_retention;
extern Duration setting_backlog_alert_after;
extern Duration setting_idempotency_retention; /* NEVER unless it is set */
extern int setting_max_payload_size;
extern int setting_dispatchers; /* 0 for automatic */
extern int setting_max_executors;
extern char *setting_allowed_hosts;
extern char *setting_acting_for;

extern void settings_define(void);

#endif
