/* The dispatcher's one place to wait: for its latch, for timers and for the drivers' sockets. */
#ifndef UTIL_EVENT_LOOP_H
#define UTIL_EVENT_LOOP_H

#include <sys/epoll.h>

#include "util/clock.h"

/* One per subsystem.  Its callbacks run from loop_wait(), outside any transaction. */
typedef struct EventSource
{
	void (*on_socket)(int fd, uint32 events);
	void (*on_timer)(void);
	void (*on_wake)(void); /* after every wait, for a source that is told through the latch */
	Instant timer_at;      /* the source sets it; it is NEVER again when on_timer runs */
	int id;
} EventSource;

extern void loop_add_source(EventSource *source);
extern bool loop_watch(const EventSource *source, int fd, uint32 old_events, uint32 new_events);
extern void loop_wait(Instant until);

/* How long loop_wait() has slept since the last call. */
extern Duration loop_take_time_asleep(void);

#endif
