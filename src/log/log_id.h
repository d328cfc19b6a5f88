/*
 * A log id is a UUIDv7 that carries a log position.  It is the log's only key and, unless the
 * message was delayed, the message's id.
 *
 *   48 bits Unix time in ms | version | 12 bits position | variant | 36 bits position | 26 random
 */
#ifndef LOG_LOG_ID_H
#define LOG_LOG_ID_H

#include "datatype/timestamp.h"

#include "util/ids.h"

#define FIRST_POSITION 1
#define POSITION_END ((INT64CONST(1) << 48) - 1) /* above every position */

extern pg_uuid_t log_id_make(int64 position, TimestampTz time);
extern pg_uuid_t log_id_floor(int64 position);
extern int64 log_id_position(const pg_uuid_t *log_id);
extern TimestampTz log_id_time(const pg_uuid_t *log_id);

#endif
