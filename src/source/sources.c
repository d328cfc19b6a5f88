#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "source/engine.h"
#include "source/intake.h"
#include "source/sources.h"
#include "source/status.h"
#include "source/store.h"
#include "source/upkeep.h"
#include "storage/catalog.h"
#include "storage/query.h"
#include "util/fault.h"
#include "util/ids.h"
#include "util/subtransaction.h"
#include "util/text.h"

#define LOCKED_RETRY MILLISECONDS(50)
#define RIVAL_RETRY MILLISECONDS(250)

/* The file of a secret can appear later. */
#define MISCONFIGURED_RETRY SECONDS(5)

/* For a source that has been dropped, to remove its last batch and release its claim. */
#define FAREWELL SECONDS(10)

enum
{
	LOADED_NAME,
	LOADED_OPTIONS,
	LOADED_PRIVILEGED,
	LOADED_TAKE_OVER_ORDER,
	LOADED_TAKES_OVER,
	LOADED_TOKEN,
	LOADED_FORMER_TOKENS,
	LOADED_TAKER,
	LOADED_BATCH,
	LOADED_UNREMOVED,
	LOADED_NAMED_BY,
	LOADED_MAY_REPEAT,
	LOADED_PENDING,
	LOADED_OLDEST_PENDING_AT,
};

static List *sources; /* in TopMemoryContext */
static Instant reload_at;
static Instant locked_until;
static Instant alerts_at = NEVER;

static char *
loaded_bytes(int column)
{
	return query_text(0, column); /* bytea is stored as text is */
}

static void
read_progress(Source *source)
{
	source->name = query_text(0, LOADED_NAME);
	source->take_over_order = *DatumGetUUIDP(query_datum(0, LOADED_TAKE_OVER_ORDER));
	source->remote.token = query_text(0, LOADED_TOKEN);
	source->credentials =
		(Credentials){loaded_bytes(LOADED_TAKER), query_text(0, LOADED_FORMER_TOKENS),
					  .take_over = DatumGetBool(query_datum(0, LOADED_TAKES_OVER))};

	/* Writing it again gives a commit to wait for, which is later than any that stored a batch. */
	source->progress = (SourceProgress){
		DatumGetInt64(query_datum(0, LOADED_BATCH)), loaded_bytes(LOADED_UNREMOVED),
		loaded_bytes(LOADED_NAMED_BY), DatumGetBool(query_datum(0, LOADED_MAY_REPEAT)), true};
	source->status.pending = DatumGetInt64(query_datum(0, LOADED_PENDING));
	source->status.oldest_pending_at =
		DatumGetTimestampTz(query_datum(0, LOADED_OLDEST_PENDING_AT));
}

typedef struct Setup
{
	Source *source;
	Jsonb *options;
	bool privileged;
} Setup;

static void
configure(void *arg)
{
	Setup *setup = arg;

	setup->source->utf8_id = text_to_utf8(setup->source->id);
	setup->source->config = source_config_read(setup->options, setup->privileged);
}

static Source *
load_source(const char *id, const pg_uuid_t *version)
{
	static Statement query = {
		"SELECT d.name, d.options, d.privileged, d.take_over_order, d.take_over_order <> p.took_over,"
		" p.token::text, p.former_tokens::text, convert_to(format('source \"%s\" of database \"%s\""
		" (installation %s)', d.name, current_database(), d.installation), 'UTF8'),"
		" p.batch, p.unremoved, p.named_by, p.may_repeat, p.pending,"
		" coalesce(p.oldest_pending_at, 'infinity')"
		" FROM saga_outbox.source_definitions d JOIN saga_outbox.source_progress p USING (id)"
		" WHERE id = $1 AND d.version = $2",
		{TEXTOID, UUIDOID}};

	if (query_run(&query, ARGUMENTS(argument_text(id), argument(UUIDPGetDatum(version)))) == 0)
		return NULL;

	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "source", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Source *source = palloc(sizeof(Source));
	Setup setup = {source, DatumGetJsonbPCopy(query_datum(0, LOADED_OPTIONS)),
				   DatumGetBool(query_datum(0, LOADED_PRIVILEGED))};

	*source = (Source){context,
					   AllocSetContextCreate(context, "layout", ALLOCSET_SMALL_SIZES),
					   pstrdup(id),
					   .version = *version,
					   .dropped_at = NEVER,
					   .remote.config = &source->config};
	cursor_init(&source->remote.cursor);
	read_progress(source);

	ErrorData *error = subtransaction_try(configure, &setup);

	if (error)
		source_note_trouble(source, SOURCE_MISCONFIGURED, error->message);
	MemoryContextSwitchTo(TopMemoryContext);
	sources = lappend(sources, source);
	MemoryContextSwitchTo(caller);
	return source;
}

static bool
is_configured(const Source *source)
{
	return source->config.plan != NULL;
}

static Source *
find_source(const char *id)
{
	ListCell *cell;

	foreach(cell, sources)
		if (!((Source *) lfirst(cell))->retired && strcmp(((Source *) lfirst(cell))->id, id) == 0)
			return lfirst(cell);
	return NULL;
}

/* A source that has changed begins anew from its saved progress, as after a restart. */
static void
follow_definition(const char *id, const pg_uuid_t *version, Instant now)
{
	Source *source = find_source(id);
	Source *old = source;

	if (old && (!uuids_equal(&old->version, version) || !is_configured(old)))
		old->retired = true;
	if ((!old || old->retired) && !(source = load_source(id, version)))
		return;
	if (old && old->status.trouble_reported && !is_configured(source))
		source->status.alert = NULL;
	if (!is_configured(source))
		reload_at = now + MISCONFIGURED_RETRY;
	source->listed = true;
	source->pass_again = source->pass_place > 0;
	source->pass_at = now;
}

static void
reload(Instant now)
{
	static Statement query = {"SELECT id, version FROM saga_outbox.source_definitions"};
	uint64 count = query_run(&query, NULL);
	SPITupleTable *definitions = SPI_tuptable;
	ListCell *cell;

	reload_at = NEVER;
	for (uint64 i = 0; i < count; i++)
	{
		SPI_tuptable = definitions;
		follow_definition(query_text(i, 0), DatumGetUUIDP(query_datum(i, 1)), now);
	}
	foreach(cell, sources)
	{
		Source *source = lfirst(cell);

		if (!source->listed)
		{
			source->dropped_at = Min(source->dropped_at, now);
			source->credentials.take_over = false;
			source->pass_at = NEVER;
		}
		source->listed = false;
	}
}

static NullableDatum
time_or_null(TimestampTz time, bool is_null)
{
	return (NullableDatum){TimestampTzGetDatum(time), is_null};
}

/* The row's place finds it at once, however many of its old versions a snapshot keeps. */
#define SAVE(condition)                                                                            \
	{                                                                                              \
		"UPDATE saga_outbox.source_progress SET batch = $3, unremoved = $4, named_by = $5,"        \
		" may_repeat = $6, took_over = coalesce($7, took_over), taken = taken + $8, state = $9,"   \
		" pending = $10, oldest_pending_at = CASE WHEN isfinite($11) THEN $11 END,"                \
		" last_error = $12, last_error_at = $13 WHERE " condition " RETURNING ctid",               \
		{                                                                                          \
			TEXTOID, TIDOID, INT8OID, BYTEAOID, BYTEAOID, BOOLOID, UUIDOID, INT8OID, TEXTOID,      \
				INT8OID, TIMESTAMPTZOID, TEXTOID, TIMESTAMPTZOID                                   \
		}                                                                                          \
	}

static void
save(Source *source, int64 taken)
{
	static Statement by_place = SAVE("ctid = $2 AND id || '' = $1");
	static Statement by_id = SAVE("id = $1");
	SourceProgress *progress = &source->progress;
	SourceStatus *status = &source->status;
	const NullableDatum *arguments = ARGUMENTS(
		argument_text(source->id),
		{PointerGetDatum(&source->place), !ItemPointerIsValid(&source->place)},
		argument(Int64GetDatum(progress->batch)), argument_text(progress->unremoved),
		argument_text(progress->named_by), argument(BoolGetDatum(progress->may_repeat)),
		{UUIDPGetDatum(&source->take_over_order), source->credentials.take_over},
		argument(Int64GetDatum(taken)), argument_text(source_state_names[status->state]),
		argument(Int64GetDatum(status->pending)), time_or_null(status->oldest_pending_at, false),
		argument_text(*status->error ? status->error : NULL),
		time_or_null(status->error_at, !*status->error));

	if (query_run(&by_place, arguments) == 0 && query_run(&by_id, arguments) == 0)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the progress of source \"%s\" has been deleted", source->name));
	source->place = *(ItemPointer) DatumGetPointer(query_datum(0, 0));
	source->saving = progress->changed;
	progress->changed = status->changed = false;
}

static void
pass_over_waiting(Source *source, Tally *tally, Instant now)
{
	bool more = store_waiting(source->id, &source->pass_place, tally);

	source->pass_again |= tally->met_lock;
	source->pass_at = more ? now : source->pass_again ? now + RIVAL_RETRY : NEVER;
	if (more)
		return;
	source->pass_place = 0;
	source->pass_again = false;
}

static void
serve(Source *source, bool running, Instant now)
{
	const PGresult *batch =
		running && source->dropped_at == NEVER ? engine_batch(source, now) : NULL;
	Tally tally = {0};

	if (batch)
	{
		bool may_repeat = source->progress.may_repeat ||
						  (source->remote.layout.ids_can_repeat && intake_may_know_messages(batch));

		tally = store_batch(source->id, batch, may_repeat);
		engine_note_stored(source, clock_now());
		FAULT_POINT("source_stored");
	}
	if (running && now >= source->pass_at)
		pass_over_waiting(source, &tally, now);
	else if (tally.met_lock)
		source->pass_at = Min(source->pass_at, now + RIVAL_RETRY);
	source->unreported_dead += tally.dead;
	if (source->progress.changed || source->status.changed || tally.taken > 0)
		save(source, tally.taken);

	Instant alert_at = source_raise_alerts(source, now);

	alerts_at = Min(alerts_at, alert_at);
}

/* Rounds of databases that have no source are spared these. */
static bool
try_lock_tables(void)
{
	return ConditionalLockRelationOid(get_relname_relid("source_progress", catalog()->schema),
									  RowExclusiveLock) &&
		   ConditionalLockRelationOid(get_relname_relid("source_rejects", catalog()->schema),
									  RowExclusiveLock);
}

Instant
sources_round_wanted_at(bool running)
{
	Instant at = Min(reload_at, alerts_at);
	ListCell *cell;

	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);

		if (source->retired)
			continue;
		if (source->progress.changed || source->status.changed ||
			(running && source->engine.step == STEP_STORE))
			at = 0;
		else if (running)
			at = Min(at, source->pass_at);
	}
	return Max(at, locked_until);
}

void
sources_run_round(bool running, bool may_have_changed)
{
	Instant now = clock_now();
	ListCell *cell;

	if (may_have_changed)
		reload_at = 0;
	if (sources_round_wanted_at(running) > now)
		return;
	if (!try_lock_tables())
	{
		locked_until = now + LOCKED_RETRY;
		return;
	}
	if (now >= reload_at)
		reload(now);
	alerts_at = NEVER;
	foreach(cell, sources)
		if (!((Source *) lfirst(cell))->retired)
			serve(lfirst(cell), running, now);
}

void
sources_after_commit(void)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		Source *source = lfirst(cell);

		if (!source->saving)
			continue;
		source->saving = false;
		source->unsafe_lsn = XactLastCommitEnd;
		source->unsafe_since = clock_now();
	}
}

/* A new shard often begins as a copy of another, with the rows that were waiting there. */
static void
suspect_shared_rows(Source *newcomer)
{
	ListCell *cell;

	newcomer->engine.has_new_claim = false;
	foreach(cell, sources)
	{
		Source *other = lfirst(cell);

		if (other == newcomer || other->retired)
			continue;
		other->progress.may_repeat = other->progress.changed = true;
		newcomer->progress.may_repeat = newcomer->progress.changed = true;
	}
}

static Instant
tend(Source *source, bool may_take, Instant now)
{
	bool dropped = source->dropped_at != NEVER;

	if (dropped && (!is_configured(source) || source->progress.batch == 0 ||
					now >= source->dropped_at + FAREWELL))
		source->retired = true;
	if (source->retired || !is_configured(source))
		return NEVER;

	Instant at = engine_tend(source, may_take && !dropped, now);
	Instant other_at = dropped ? source->dropped_at + FAREWELL : upkeep_tend(source, now);

	if (source->engine.has_new_claim)
		suspect_shared_rows(source);
	return Min(at, other_at);
}

Instant
sources_tend(bool may_take)
{
	Instant at = NEVER;
	ListCell *cell;

	foreach(cell, sources)
	{
		Source *source = lfirst(cell);
		Instant own_at = tend(source, may_take, clock_now());

		at = Min(at, own_at);
		if (!source->retired)
			continue;
		engine_close(source);
		upkeep_close(source);
		if (source->threads > 0)
			continue;
		sources = foreach_delete_current(sources, cell);
		MemoryContextDelete(source->context);
	}
	return at;
}

bool
sources_exist(void)
{
	return sources != NIL;
}
