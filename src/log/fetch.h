/* Finds the row of a message that a sink has in flight, under the active snapshot. */
#ifndef LOG_FETCH_H
#define LOG_FETCH_H

#include "log/scan.h"

extern bool fetch_parked(const pg_uuid_t *id, int32 sink_id, Row *row);
extern bool fetch_at(LogAddress address, const pg_uuid_t *log_id, Row *row);
extern bool fetch_one_logged(const pg_uuid_t *log_id, Row *row);

#endif
