#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/fmgrprotos.h"

#include "delivery/config.h"
#include "log/filter.h"
#include "util/json.h"
#include "util/user_function.h"

static const char *const dead_letter_policies[] = {"block", "skip", NULL};

static const Option common_options[] = {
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

	OptionGroup groups[] = {{policy_options, &config.policy},
							{common_options, &config},
							{config.driver->options, config.driver_config}};

	options_read(options, groups, lengthof(groups));
	policy_fill(&config.policy, &default_policy);
	return config;
}

static List *
oid_list(ArrayType *array)
{
	List *list = NIL;

	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
		list = lappend_oid(list, ((Oid *) ARR_DATA_PTR(array))[i]);
	return list;
}

/* merge_options(kind, current, changes, caller, search_path): what is stored about a sink's
 * options. */
PG_FUNCTION_INFO_V1(saga_outbox_merge_options);
Datum
saga_outbox_merge_options(PG_FUNCTION_ARGS)
{
	Jsonb *changes = options_normalize(PG_GETARG_JSONB_P(2));
	Jsonb *merged = DatumGetJsonbP(
		DirectFunctionCall2(jsonb_concat, PG_GETARG_DATUM(1), JsonbPGetDatum(changes)));
	SinkConfig config = config_read(text_to_cstring(PG_GETARG_TEXT_PP(0)), merged);
	Oid caller = PG_GETARG_OID(3);
	const Option *function = options_find_given(changes, config.driver->options, OPTION_FUNCTION);
	TupleDesc columns;

	options_check_privileges(changes, config.driver->options, caller);
	if (config.driver->validate)
		config.driver->validate(config.driver_config);
	(void) filter_parse_conditions(config.match_headers);

	/* Whoever names the function becomes the owner, and so can run nothing as another role. */
	if (function)
	{
		const char *name = json_scalar_text(json_member(merged, function->name));

		user_function_check_owner(caller);
		merged = json_with(
			merged, function->name,
			json_string(user_function_qualify(name, caller, oid_list(PG_GETARG_ARRAYTYPE_P(4)))));
	}

	Datum values[] = {CStringGetTextDatum(config.driver->kind), JsonbPGetDatum(merged),
					  BoolGetDatum(config.on_dead_letter == DEAD_LETTER_SKIP),
					  ObjectIdGetDatum(caller)};
	bool nulls[] = {false, false, false, function == NULL};

	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}
