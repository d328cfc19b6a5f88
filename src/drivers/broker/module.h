/* Loads drivers from modules (public/driver.h), and reads the options that they all have. */
#ifndef DRIVERS_BROKER_MODULE_H
#define DRIVERS_BROKER_MODULE_H

#include "drivers/driver.h"

/* NULL if there is no such module. */
extern const Driver *broker_load(const char *kind);

#endif
