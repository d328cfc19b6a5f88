#include "postgres.h"

#include "drivers/broker/module.h"
#include "util/text.h"

static const Driver *const built_in[] = {&http_driver, &notify_driver, &postgres_driver,
										 &pull_driver, &sql_driver};

/* The brokers whose drivers come with the extension, if their libraries were found. */
static const struct
{
	const char *kind;
	const char *packages;
} bundled[] = {
	{"amqp", "librabbitmq-dev and libssl-dev"},  {"kafka", "librdkafka-dev"},
	{"mqtt", "libmosquitto-dev and libssl-dev"}, {"nats", "libssl-dev"},
	{"redis", "libhiredis-dev and libssl-dev"},
};

const Driver *
driver_find(const char *kind)
{
	const char *kinds[lengthof(built_in) + lengthof(bundled) + 1] = {NULL};
	char *keyword = text_keyword(kind);

	for (size_t i = 0; i < lengthof(built_in); i++)
	{
		if (strcmp(built_in[i]->kind, keyword) == 0)
			return built_in[i];
		kinds[i] = built_in[i]->kind;
	}

	const Driver *loaded = broker_load(keyword);

	if (loaded)
		return loaded;
	for (size_t i = 0; i < lengthof(bundled); i++)
		kinds[lengthof(built_in) + i] = bundled[i].kind;

	size_t missing = options_choose("sink kind", kind, kinds) - lengthof(built_in);

	ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
			errmsg("the %s driver is not installed; building it needs %s", keyword,
				   bundled[missing].packages),
			errhint("Install the Debian package postgresql-%s-saga-outbox-%s. Or install "
					"what building needs, and run \"make install\" for saga_outbox again.",
					PG_MAJORVERSION, keyword));
}
