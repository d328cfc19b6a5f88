/* Finds a sink by name, for sessions and executors, without planning a statement. */
#ifndef DELIVERY_LOOKUP_H
#define DELIVERY_LOOKUP_H

#include "utils/snapshot.h"

#include "drivers/driver.h"

#define NO_SINK 0

typedef struct NamedSink
{
	int32 id; /* NO_SINK if there is none of that name */
	const char *kind;
	bool paused;
	Datum options;
} NamedSink;

/* Takes what text_lookup_name() returns. */
extern NamedSink sink_look_up(const char *lookup_name, Snapshot snapshot);
extern NamedSink sink_require(const char *lookup_name, Snapshot snapshot);
extern bool sink_is_open_to_producers(NamedSink sink);
extern bool sink_speaks_dtm(NamedSink sink);

static inline bool
sink_is_of(NamedSink sink, const Driver *driver)
{
	return sink.id != NO_SINK && strcmp(sink.kind, driver->kind) == 0;
}

#endif
