/* Statements that the workers prepare once and run through SPI. */
#ifndef STORAGE_QUERY_H
#define STORAGE_QUERY_H

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"

#define QUERY_MAX_ARGUMENTS 13

typedef struct Statement
{
	const char *sql;
	Oid types[QUERY_MAX_ARGUMENTS];
	bool read_only; /* it uses the active snapshot, not a new one */
	SPIPlanPtr plan;
} Statement;

extern uint64 query_run(Statement *query, const NullableDatum *arguments);
extern Portal query_open(Statement *query, const NullableDatum *arguments);
extern NullableDatum query_value(uint64 row, int column);

#define ARGUMENTS(...) ((const NullableDatum[]){__VA_ARGS__})

static inline NullableDatum
argument(Datum value)
{
	return (NullableDatum){value, false};
}

static inline NullableDatum
argument_text(const char *string)
{
	return (NullableDatum){string ? CStringGetTextDatum(string) : 0, string == NULL};
}

/* Rows are numbered from 0 and so are columns. */
static inline Datum
query_datum(uint64 row, int column)
{
	return query_value(row, column).value;
}

static inline char *
query_text(uint64 row, int column)
{
	NullableDatum value = query_value(row, column);

	return value.isnull ? NULL : TextDatumGetCString(value.value);
}

/* Replaces the active snapshot by one that shows what this transaction has written. */
extern void query_renew_snapshot(void);

#endif
