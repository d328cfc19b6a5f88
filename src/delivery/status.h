/*
 * What the views show of a sink: whether it is paused or misconfigured, how much it has delivered,
 * and its last error.  Other files also say here that they have something for progress.c to save.
 */
#ifndef DELIVERY_STATUS_H
#define DELIVERY_STATUS_H

#include "delivery/sink.h"

extern void status_restore(Sink *sink, bool misconfigured, int64 delivered, const char *error,
						   const char *kind, TimestampTz error_at);
extern void status_load_pause(Sink *sink, bool paused);
extern void status_note_gone(Sink *sink);
extern void status_note_throttle(Sink *sink);
extern void status_note_configuration(Sink *sink, bool works);
extern void status_note_error(Sink *sink, const char *error, const char *kind);
extern void status_erase_error(Sink *sink);
extern void status_require_save(Sink *sink);
extern void status_note_saved(Sink *sink);

static inline void
status_note_change(Sink *sink)
{
	sink->status.changed = true;
}

static inline void
status_note_delivery(Sink *sink)
{
	sink->status.delivered++;
	sink->status.changed = true;
}

#endif
