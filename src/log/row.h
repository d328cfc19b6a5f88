/*
 * A message as it is stored.  The log segments, "scheduled" and "parked" all begin with these
 * columns.
 */
#ifndef LOG_ROW_H
#define LOG_ROW_H

#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "storage/query.h"
#include "storage/log_address.h"

typedef enum RowColumn
{
	ROW_LOG_ID, /* the column "slot" */
	ROW_ENQUEUED_AT,
	ROW_IS_JSON,
	ROW_TOPIC,
	ROW_KEY,
	ROW_BODY, /* JSON text in UTF-8, or the user's bytes: what goes on the wire */
	ROW_HEADERS,
	ROW_EXPIRES_AT,
	ROW_MAX_ATTEMPTS,
	ROW_DELAYED_ID, /* the id of a message that got its log id later, when it fell due */
	ROW_DELIVER_AT,
	ROW_COLUMNS,
} RowColumn;

typedef struct Row
{
	Datum values[ROW_COLUMNS];
	bool nulls[ROW_COLUMNS];
	LogAddress address; /* set only by a scan of the log */
} Row;

static inline Row
row_empty(void)
{
	Row row = {0};

	memset(row.nulls, true, sizeof(row.nulls));
	return row;
}

static inline void
row_set(Row *row, RowColumn column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

static inline void
row_to_columns(const Row *row, NullableDatum *columns)
{
	for (int i = 0; i < ROW_COLUMNS; i++)
		columns[i] = (NullableDatum){row->values[i], row->nulls[i]};
}

static inline Datum
row_id(const Row *row)
{
	return row->values[row->nulls[ROW_DELAYED_ID] ? ROW_LOG_ID : ROW_DELAYED_ID];
}

static inline TimestampTz
row_due_at(const Row *row)
{
	return DatumGetTimestampTz(
		row->values[row->nulls[ROW_DELIVER_AT] ? ROW_ENQUEUED_AT : ROW_DELIVER_AT]);
}

/* See sql/40_redact.sql. */
static inline bool
row_is_erased(const Row *row)
{
	return !row->nulls[ROW_EXPIRES_AT] &&
		   TIMESTAMP_IS_NOBEGIN(DatumGetTimestampTz(row->values[ROW_EXPIRES_AT]));
}

/* From the result of a query that selects these columns first. */
static inline Row
query_row(uint64 index)
{
	Row row;

	for (int i = 0; i < ROW_COLUMNS; i++)
	{
		NullableDatum column = query_value(index, i);

		row.values[i] = column.value;
		row.nulls[i] = column.isnull;
	}
	return row;
}

#endif
