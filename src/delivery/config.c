#include "postgres.h"

#include "delivery/config.h"
#include "delivery/secrets.h"
#include "log/filter.h"

static const char *const dead_letter_policies[] = {"block", "skip", NULL};
static const char *const attempt_loggings[] = {"none", "failures", "all", NULL};
static const char *const reaches[] = {"any", "public", NULL};

const Option common_sink_options[] = {
	{"concurrency", OPTION_INTEGER, offsetof(SinkConfig, concurrency), .min = 1,
	 .max = MAX_CONCURRENCY},
	{"rate_limit", OPTION_NUMBER, offsetof(SinkConfig, rate_limit), .min = 0.0001, .max = 1e9},
	{"match_headers", OPTION_OBJECT, offsetof(SinkConfig, match_headers)},
	{"filter", OPTION_TEXT, offsetof(SinkConfig, filter)},
	{"on_dead_letter", OPTION_CHOICE, offsetof(SinkConfig, on_dead_letter), "block",
	 .choices = dead_letter_policies},
	{"log_attempts", OPTION_CHOICE, offsetof(SinkConfig, log_attempts), "failures",
	 .choices = attempt_loggings},
	{"open_to_producers", OPTION_BOOLEAN, offsetof(SinkConfig, open_to_producers)},
	{"split", OPTION_BOOLEAN, offsetof(SinkConfig, split), "true"},
	{"network", OPTION_CHOICE, offsetof(SinkConfig, reach), "any", .choices = reaches},
	{"verify", OPTION_TEXT, offsetof(SinkConfig, verify), .secret = true},
	{NULL},
};

/* Puts the contents of files in the place of references to them. */
Jsonb *
config_resolve(const Driver *driver, Jsonb *options)
{
	return secrets_resolve(secrets_resolve(options, common_sink_options), driver->options);
}

static int
default_concurrency(const Driver *driver, const void *config)
{
	int wanted = driver->wanted_concurrency ? driver->wanted_concurrency(config) : 0;

	return Max(driver->default_concurrency, wanted);
}

/* Takes options that are normalized and resolved, and allocates in the current memory context. */
SinkConfig
config_read(const Driver *driver, Jsonb *options)
{
	SinkConfig config = {.driver = driver, .driver_config = palloc0(driver->config_size)};
	OptionGroup groups[] = {{policy_options, &config.policy},
							{common_sink_options, &config},
							{driver->options, config.driver_config}};

	options_read(options, groups, lengthof(groups));
	if (config.concurrency == 0)
		config.concurrency = default_concurrency(driver, config.driver_config);
	policy_fill(&config.policy, &default_policy);
	if (config.filter)
		config.predicate = filter_compile_predicate(config.filter);
	if (config.verify)
		config.verifier = verifier_make(config.verify, driver, config.driver_config);
	return config;
}

/* Raises if the options cannot work. */
void
config_check(const SinkConfig *config, const SinkFacts *sink)
{
	if (config->driver->validate)
		config->driver->validate(config->driver_config, sink);
	if (config->verifier)
		verifier_validate(config->verifier, sink);
	(void) filter_parse_conditions(config->match_headers);
}
