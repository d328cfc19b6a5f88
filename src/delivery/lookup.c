#include "postgres.h"

#include "delivery/lookup.h"
#include "storage/catalog.h"
#include "storage/table.h"
#include "util/json.h"
#include "util/text.h"

enum
{
	SINK_ID = 0,
	SINK_KIND = 2,
	SINK_OPTIONS = 3,
	SINK_PAUSED = 6,
	SINK_COLUMNS, /* that are read */
};

NamedSink
sink_look_up(const char *lookup_name, Snapshot snapshot)
{
	ScanKeyData key = key_equal(1, F_TEXTEQ, CStringGetTextDatum(lookup_name));
	Datum values[SINK_COLUMNS];
	bool nulls[SINK_COLUMNS];

	if (!table_find_row(catalog()->sink_definitions, "sink_definitions_name", snapshot, &key, 1,
						values, nulls, lengthof(values)))
		return (NamedSink){NO_SINK};
	return (NamedSink){DatumGetInt32(values[SINK_ID]), TextDatumGetCString(values[SINK_KIND]),
					   DatumGetBool(values[SINK_PAUSED]), values[SINK_OPTIONS]};
}

NamedSink
sink_require(const char *lookup_name, Snapshot snapshot)
{
	NamedSink sink = sink_look_up(lookup_name, snapshot);

	if (sink.id == NO_SINK)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("sink \"%s\" does not exist", lookup_name),
			errhint("The view saga_outbox.sinks lists them, and outbox_create_sink() adds one."));
	return sink;
}

bool
sink_is_open_to_producers(NamedSink sink)
{
	JsonbValue *value = json_member(DatumGetJsonbP(sink.options), "open_to_producers");
	const char *text = value ? json_scalar_text(value) : NULL;
	bool open = false;

	return text && parse_bool(text_trim(text), &open) && open;
}

bool
sink_speaks_dtm(NamedSink sink)
{
	JsonbValue *value = json_member(DatumGetJsonbP(sink.options), "protocol");
	const char *text = value ? json_scalar_text(value) : NULL;

	return text && strcmp(text_keyword(text), "dtm") == 0;
}
