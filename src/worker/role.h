/*
 * What a dispatcher does in its rounds besides delivering.  A database's first dispatcher is its
 * leader, and does all that can be done only once; any others are followers.
 */
#ifndef WORKER_ROLE_H
#define WORKER_ROLE_H

#include "worker/round.h"

typedef struct Agenda
{
	Instant now;
	bool closing;
	bool running;      /* neither closing nor held */
	bool housekeeping; /* about once a second while running */
	bool save;         /* every sink's progress, for a session that waits */
	bool saw_requests; /* for any dispatcher */
} Agenda;

typedef struct Role
{
	void (*start)(void); /* once the process has connected */

	/* A round calls these in this order. */
	void (*take_news)(Agenda *agenda); /* before the snapshot, so that none falls between the two */
	bool (*load)(void);                /* until it has once returned true */
	bool (*memory_is_stale)(void);     /* asked if there is no installation to tell; may be NULL */
	bool (*before_requests)(void);     /* true if it has added some; may be NULL */
	void (*before_delivery)(const Agenda *agenda);
	RoundResult (*after_delivery)(const Agenda *agenda, Instant *housekeeping_at);
	void (*after_commit)(const Agenda *agenda, bool more_to_feed);

	/* A turn of the loop calls these in this order.  Each Instant is when to call again. */
	Instant (*review_slot)(Instant now); /* begins to stop if the worker slot must be given up */
	Instant (*round_wanted_at)(void);
	bool (*is_halted)(void);            /* by its leader; may be NULL */
	Instant (*end_turn)(bool may_work); /* after sending */

	/* While stopping: whether the other workers that it waits for are done.  May be NULL. */
	bool (*wind_down)(void);

	/* When a dispatcher would be needed again, if this one left.  May be NULL. */
	Instant (*next_work_at)(void);
} Role;

extern const Role leader_role;
extern const Role follower_role;

/* Gives the rounds their role, before the first is run. */
extern void round_start(const Role *role);

/* Polling covers what wakes nobody, such as COMMIT PREPARED. */
#define IDLE_POLL SECONDS(1)

#endif
