/*
 * How a dispatcher comes to exit.
 *
 *                  another database waits
 *   making way ◄──────────────────────────► running
 *        │                                   │   ▲
 *        │                  settings changed │   │ still busy after a second
 *        │                                   ▼   │
 *        │ the executors have gone          halting ──────nothing in flight──────► exit
 *        ▼                                                                          ▲
 *     draining ───────────────nothing in flight, or the deadline────────────────────┘
 *
 * Any state leads to draining when the server stops, when someone locks the database, and when a
 * follower must give up its worker slot.  Draining is never undone.  Halting can be, so that a
 * change of settings repeats no request.  Only a leader makes way or halts.
 *
 * A last round saves the progress before the exit.  The leader then leaves the launcher a note of
 * when it should be started again.
 */
#ifndef WORKER_STOPPING_H
#define WORKER_STOPPING_H

#include "util/clock.h"

typedef enum StopState
{
	STOP_RUNNING,
	STOP_MAKING_WAY, /* it delivers, but its executors get no more work */
	STOP_HALTING,    /* neither it nor its followers send */
	STOP_DRAINING,   /* it does not send */
} StopState;

/* For a dispatcher that gives up its worker slot; any less, and a slow receiver never answers. */
#define END_OF_TURN_GRACE SECONDS(35)

extern StopState stopping_state(void);

static inline bool
stopping_has_begun(void)
{
	return stopping_state() >= STOP_HALTING;
}

/* When halting is given up or draining is cut short; NEVER in other states. */
extern Instant stopping_deadline(void);

/* Looks for a shutdown and for a lock on the database.  Returns when to look again. */
extern Instant stopping_review(Instant now);

extern void stopping_make_way(bool making_way);
extern void stopping_seek_restart(Instant now);
extern void stopping_give_up_restart(Instant now);
extern void stopping_drain(Instant deadline);

/* For a leader that leaves without having had its turn: the launcher serves the earliest first. */
extern void stopping_keep_place(Instant since);

/* After the last round.  The time is that of the next work that is known of. */
extern void stopping_finish(Instant needed_at);

/* With no last round. */
extern void stopping_exit(Instant come_back_at);

/* Runs at every exit, also after an error. */
extern void stopping_release(int code, Datum arg);

#endif
