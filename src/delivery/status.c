#include "postgres.h"

#include "delivery/status.h"
#include "util/text.h"

/* The error is NULL if there has been none. */
void
status_restore(Sink *sink, bool misconfigured, int64 delivered, const char *error, const char *kind,
			   TimestampTz error_at)
{
	SinkStatus *status = &sink->status;

	status->misconfigured = misconfigured;
	status->delivered = delivered;
	strlcpy(status->last_error, error ? error : "", sizeof(status->last_error));
	strlcpy(status->error_kind, error ? kind : "", sizeof(status->error_kind));
	status->last_error_at = error_at;
}

/* Takes what the table says, which may not know yet of a pause that the receiver asked for. */
void
status_load_pause(Sink *sink, bool paused)
{
	sink->status.paused = paused || sink->status.pause_unsaved;
}

/* The receiver says that it is gone for good, which pauses the sink. */
void
status_note_gone(Sink *sink)
{
	if (!sink->status.paused)
		sink->status.paused = sink->status.pause_unsaved = true;
}

/* A pause that the receiver asked for has begun or was cut short, for the other shares too. */
void
status_note_throttle(Sink *sink)
{
	sink->status.throttle_unsaved |= sink->share.among > 1;
}

void
status_note_configuration(Sink *sink, bool works)
{
	sink->status.changed |= sink->status.misconfigured == works;
	sink->status.misconfigured = !works;
}

void
status_note_error(Sink *sink, const char *error, const char *kind)
{
	strlcpy(sink->status.last_error, error, sizeof(sink->status.last_error));
	strlcpy(sink->status.error_kind, kind, sizeof(sink->status.error_kind));
	text_make_ascii(sink->status.last_error);
	text_make_ascii(sink->status.error_kind);
	sink->status.last_error_at = GetCurrentTimestamp();
	status_note_change(sink);
}

/* The error may quote a message that has been erased, which its kind never does. */
void
status_erase_error(Sink *sink)
{
	strlcpy(sink->status.last_error, sink->status.error_kind, sizeof(sink->status.last_error));
}

/* This transaction has written something that is right only together with the sink's progress. */
void
status_require_save(Sink *sink)
{
	sink->status.changed = sink->status.must_save = true;
}

void
status_note_saved(Sink *sink)
{
	sink->status.changed = sink->status.must_save = false;
	sink->status.pause_unsaved = sink->status.throttle_unsaved = false;
}
