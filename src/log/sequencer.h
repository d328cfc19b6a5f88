/* Turns what producers have committed into batches.  It runs in the dispatcher. */
#ifndef LOG_SEQUENCER_H
#define LOG_SEQUENCER_H

#include "log/batches.h"

extern void sequencer_start(Snapshot snapshot);
extern bool sequencer_pass(Snapshot snapshot);
extern const Batch *sequencer_last_batch(void);
extern bool sequencer_has_gaps(void);

#endif
