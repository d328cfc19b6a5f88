#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "storage/query.h"
#include "worker/database_settings.h"

static int64 adopted_hash;
static bool missed_a_reset;

/* Those of roles count too, since executors connect as them; but anyone can set acting_for. */
static int64
hash_ours(void)
{
	static Statement query = {
		"SELECT coalesce(bit_xor(hashtextextended(entry, setrole::bigint)), 0)"
		" FROM pg_db_role_setting, unnest(setconfig) entry"
		" WHERE setdatabase = $1 AND starts_with(lower(entry), 'saga_outbox.')"
		" AND NOT starts_with(lower(entry), 'saga_outbox.acting_for=')",
		{OIDOID}};

	query_run(&query, ARGUMENTS(argument(ObjectIdGetDatum(MyDatabaseId))));
	return DatumGetInt64(query_datum(0, 0));
}

/* What has been set since we connected can be applied, but what has been reset takes a restart. */
void
database_settings_adopt(void)
{
	static Statement query = {
		"SELECT name, option_value FROM pg_settings LEFT JOIN pg_options_to_table("
		"(SELECT setconfig FROM pg_db_role_setting WHERE setdatabase = $1 AND setrole = 0))"
		" ON lower(option_name) = name"
		" WHERE starts_with(name, 'saga_outbox.') AND (source = 'database' OR option_value IS NOT NULL)",
		{OIDOID}};

	adopted_hash = hash_ours();

	uint64 count = query_run(&query, ARGUMENTS(argument(ObjectIdGetDatum(MyDatabaseId))));

	for (uint64 i = 0; i < count; i++)
		if (query_value(i, 1).isnull)
			missed_a_reset = true;
		else
			SetConfigOption(query_text(i, 0), query_text(i, 1), PGC_SUSET, PGC_S_DATABASE);
}

bool
database_settings_have_changed(void)
{
	return missed_a_reset || hash_ours() != adopted_hash;
}
