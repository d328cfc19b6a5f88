#include "postgres.h"

#include "drivers/driver.h"

static const Driver *const drivers[] = {&http_driver, &notify_driver, &sql_driver};

const Driver *
driver_find(const char *kind)
{
	const char *kinds[lengthof(drivers) + 1] = {NULL};

	for (size_t i = 0; i < lengthof(drivers); i++)
		kinds[i] = drivers[i]->kind;
	return drivers[options_choose("sink kind", kind, kinds)];
}
