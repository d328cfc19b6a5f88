/*
 * Turns what producers have committed into chunks.  It runs in the leader.
 *
 * A pass reads the log under one snapshot, and gaps.c picks out the positions that have become
 * visible.  These become the next chunk, which goes to the fence.  The sequencer's memory is ahead
 * of the table until the round commits, which is safe because the dispatcher exits on any error.
 */
#ifndef LOG_SEQUENCER_H
#define LOG_SEQUENCER_H

#include "log/chunks.h"

extern void sequencer_start(Snapshot snapshot);
extern bool sequencer_pass(Snapshot snapshot);
extern const LogChunk *sequencer_last_chunk(void);
extern bool sequencer_has_gaps(void);

#endif
