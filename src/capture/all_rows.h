/* Messages for all rows of a captured table or partition, when a command changes them at once. */
#ifndef CAPTURE_ALL_ROWS_H
#define CAPTURE_ALL_ROWS_H

#include "capture/message.h"

typedef enum RowFate
{
	ROW_INSERTED,
	ROW_DELETED,
	ROW_RESTATED, /* an update whose "before" repeats its "after" */
} RowFate;

/*
 * The table's partitions are included.  Nothing is sent while the captured table has no primary
 * key, since all of its rows are sent when it gets one.
 */
extern void capture_send_rows(const CaptureSource *source, Oid table, RowFate fate,
							  const char *cause);

#endif
