#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/fmgrprotos.h"

#include "delivery/config.h"
#include "log/filter.h"

static const char *const dead_letter_policies[] = {"block", "skip", NULL};

static const Option common_options[] = {
	/* With the default delays, and the least that jitter leaves of them, these span 29 hours. */
	{"max_attempts", OPTION_INTEGER, offsetof(SinkConfig, max_attempts), "50", .min = 1,
	 .max = PG_INT32_MAX},
	{"backoff", OPTION_DURATION, offsetof(SinkConfig, backoff), "2s"},
	{"max_backoff", OPTION_DURATION, offsetof(SinkConfig, max_backoff), "1h"},
	{"timeout", OPTION_DURATION, offsetof(SinkConfig, timeout), "30s"},
	{"concurrency", OPTION_INTEGER, offsetof(SinkConfig, concurrency), .min = 1, .max = 4096},
	{"rate_limit", OPTION_NUMBER, offsetof(SinkConfig, rate_limit), .min = 0.0001, .max = 1e9},
	{"match_headers", OPTION_OBJECT, offsetof(SinkConfig, match_headers)},
	{"on_dead_letter", OPTION_CHOICE, offsetof(SinkConfig, on_dead_letter), "block",
	 .choices = dead_letter_policies},
	{NULL},
};

/* Takes normalized options, and allocates in the current memory context. */
SinkConfig
config_read(const char *kind, Jsonb *options)
{
	SinkConfig config = {.driver = driver_find(kind)};

	config.concurrency = config.driver->default_concurrency;
	config.driver_config = palloc0(config.driver->config_size);

	OptionGroup groups[] = {{common_options, &config},
							{config.driver->options, config.driver_config}};

	options_read(options, groups, lengthof(groups));
	return config;
}

/* merge_options(kind, current, changes): all that is stored about a sink's configuration. */
PG_FUNCTION_INFO_V1(saga_outbox_merge_options);
Datum
saga_outbox_merge_options(PG_FUNCTION_ARGS)
{
	Jsonb *changes = options_normalize(PG_GETARG_JSONB_P(2));
	Datum merged = DirectFunctionCall2(jsonb_concat, PG_GETARG_DATUM(1), JsonbPGetDatum(changes));
	SinkConfig config = config_read(text_to_cstring(PG_GETARG_TEXT_PP(0)), DatumGetJsonbP(merged));
	TupleDesc columns;

	options_check_privileges(changes, config.driver->options);
	config.driver->validate(config.driver_config);
	(void) filter_parse_conditions(config.match_headers);

	Datum values[] = {CStringGetTextDatum(config.driver->kind), merged,
					  BoolGetDatum(config.on_dead_letter == DEAD_LETTER_SKIP)};
	bool nulls[lengthof(values)] = {false};

	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}
