/* Reads the log by position, across all of its segments. */
#ifndef LOG_SCAN_H
#define LOG_SCAN_H

#include "access/htup.h"
#include "utils/snapshot.h"

#include "log/row.h"
#include "log/log_id.h"
#include "util/spans.h"

#define ALL_SEGMENTS (-1)

typedef struct LogScan LogScan;

extern const char *log_segment_index(int segment);

/* Takes an MVCC snapshot or SnapshotSelf.  Segments cannot be truncated until the scan ends. */
extern LogScan *log_scan_begin(Snapshot snapshot, int segment);
extern void log_scan_end(LogScan *scan);

/* Moves to the first row at or after a position, visible or not; POSITION_END if there is none. */
extern int64 log_scan_seek(LogScan *scan, int64 position);

/* The row that was sought, if it is visible.  It lasts until the scan moves. */
extern HeapTuple log_scan_fetch(LogScan *scan);
extern void log_scan_deform(LogScan *scan, HeapTuple tuple, Row *row);

/* The three steps above in one; false if the position has no visible row. */
extern bool log_scan_read(LogScan *scan, int64 position, Row *row);

/* Calls back for each visible row at the given positions, until the callback returns false. */
typedef bool (*RowVisitor)(LogScan *scan, int64 position, HeapTuple tuple, void *arg);
extern void log_visit(Snapshot snapshot, int segment, const Spans *positions, RowVisitor visit,
					  void *arg);

/* Those of the positions that have a visible row. */
extern Spans log_occupied(Snapshot snapshot, const Spans *positions);

/* The lowest or highest log id in a segment, whether or not its row is visible. */
extern bool log_segment_edge(int segment, bool highest, pg_uuid_t *log_id);

#endif
