/* Questions about what the log holds at given positions. */
#ifndef LOG_BACKLOG_H
#define LOG_BACKLOG_H

#include "log/scan.h"

extern Spans backlog_future_positions(void);
extern bool backlog_any_row(Snapshot snapshot, int segment, const Spans *positions);

#endif
