/* Writes messages, as part of the current transaction. */
#ifndef LOG_APPEND_H
#define LOG_APPEND_H

#include "log/row.h"
#include "shared/registry.h"

/* A log id that has been drawn, and the segment in which to write it. */
typedef struct Place
{
	pg_uuid_t log_id;
	int segment;
} Place;

#ifdef USE_ASSERT_CHECKING
extern TransactionId log_appended_in; /* the last of this process's transactions to append */
#endif

extern LogFacts log_survey(void);
extern Place log_draw_place(TimestampTz now);
extern void log_append(const Place *place, Row *row);

#endif
