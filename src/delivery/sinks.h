/* Keeps the dispatcher's sinks in step with their tables. */
#ifndef DELIVERY_SINKS_H
#define DELIVERY_SINKS_H

#include "delivery/sink.h"

extern void sinks_lock(void);
extern bool sinks_try_lock(int32 id); /* for one that may not be in memory */
extern bool sinks_are_all_locked(void);
extern void sinks_load_all(void);
extern void sinks_serve_requests(void);

/* Has all the dispatchers concerned read the sink again. */
extern void sinks_request(int32 id);
extern void sinks_save_pause(Sink *sink);
extern void sinks_forget(Sink *sink);

#endif
