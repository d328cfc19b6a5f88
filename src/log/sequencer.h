/* Turns what producers have committed into chunks.  It runs in the dispatcher. */
#ifndef LOG_SEQUENCER_H
#define LOG_SEQUENCER_H

#include "log/chunks.h"

extern void sequencer_start(Snapshot snapshot);
extern bool sequencer_pass(Snapshot snapshot);
extern const LogChunk *sequencer_last_chunk(void);
extern bool sequencer_has_gaps(void);

#endif
