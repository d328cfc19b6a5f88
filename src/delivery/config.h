/* A sink's options: those that every sink has, and its driver's. */
#ifndef DELIVERY_CONFIG_H
#define DELIVERY_CONFIG_H

#include "drivers/driver.h"

typedef enum DeadLetterPolicy
{
	DEAD_LETTER_BLOCK,
	DEAD_LETTER_SKIP,
} DeadLetterPolicy;

typedef struct SinkConfig
{
	int max_attempts;
	Duration backoff;
	Duration max_backoff;
	Duration timeout;
	int concurrency;
	double rate_limit; /* per second; 0 for none */
	Jsonb *match_headers;
	int on_dead_letter;

	const Driver *driver;
	void *driver_config;
} SinkConfig;

extern SinkConfig config_read(const char *kind, Jsonb *options);

#endif
