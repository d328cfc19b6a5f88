#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"

#include "delivery/delivery.h"
#include "shared/registry.h"
#include "worker/environment.h"
#include "worker/follower_pool.h"
#include "worker/pool.h"
#include "worker/stopping.h"

/* Time for answers to come in, so that a clean stop repeats nothing. */
#define STOP_GRACE SECONDS(1)
#define RESTART_RETRY SECONDS(5)
#define RESTART_PATIENCE SECONDS(30) /* a busy receiver may never leave a quiet moment */
#define RESTART_AFTER_ERROR SECONDS(2)
#define DATABASE_LOCK_POLL MILLISECONDS(500)

typedef struct Stopping
{
	StopState state;
	Instant deadline;
	Instant database_check_at;

	/* Of a restart for new settings. */
	Instant first_sought_at;
	Instant last_sought_at;
	Instant next_halt_at;

	/* For the note to the launcher. */
	bool is_restart; /* the next leader is wanted at once, with or without work */
	bool is_orderly;
	Instant come_back_at;
} Stopping;

static Stopping stopping = {STOP_RUNNING, .deadline = NEVER, .come_back_at = NEVER};

StopState
stopping_state(void)
{
	return stopping.state;
}

Instant
stopping_deadline(void)
{
	Assert(stopping_has_begun() == (stopping.deadline != NEVER));
	return stopping.deadline;
}

void
stopping_drain(Instant deadline)
{
	if (stopping.state != STOP_DRAINING || deadline < stopping.deadline)
		stopping.deadline = deadline;
	stopping.state = STOP_DRAINING;
}

Instant
stopping_review(Instant now)
{
	bool in_the_way = false;

	if (now >= stopping.database_check_at)
	{
		in_the_way = environment_database_is_wanted(MyDatabaseId);
		stopping.database_check_at = now + DATABASE_LOCK_POLL;
	}
	if (ShutdownRequestPending || in_the_way)
	{
		if (stopping.state != STOP_DRAINING)
			followers_terminate();
		stopping_drain(now + STOP_GRACE);
		stopping.is_restart = true;
	}
	return stopping.database_check_at;
}

void
stopping_make_way(bool making_way)
{
	Assert(registry_is_leader() && !stopping_has_begun());
	stopping.state = making_way ? STOP_MAKING_WAY : STOP_RUNNING;
}

/* Called about once a second while our settings are out of date. */
void
stopping_seek_restart(Instant now)
{
	Assert(registry_is_leader() && !stopping_has_begun());
	if (now > stopping.last_sought_at + RESTART_RETRY)
		stopping.first_sought_at = now;
	stopping.last_sought_at = now;
	if (now >= stopping.first_sought_at + RESTART_PATIENCE)
		ShutdownRequestPending = true;
	else if (now >= stopping.next_halt_at)
	{
		stopping.state = STOP_HALTING;
		stopping.deadline = now + STOP_GRACE;
		stopping.is_restart = true;
		registry_halt_followers(stopping.deadline);
	}
}

void
stopping_give_up_restart(Instant now)
{
	Assert(stopping.state == STOP_HALTING);
	stopping.state = STOP_RUNNING;
	stopping.deadline = NEVER;
	stopping.next_halt_at = now + RESTART_RETRY;
	registry_halt_followers(0);
}

void
stopping_keep_place(Instant since)
{
	stopping.come_back_at = since;
}

void
stopping_finish(Instant needed_at)
{
	Instant now = clock_now();

	stopping_exit(Min(stopping.come_back_at, stopping.is_restart ? now : Max(needed_at, now)));
}

void
stopping_exit(Instant come_back_at)
{
	stopping.is_orderly = true;
	stopping.come_back_at = come_back_at;
	proc_exit(0);
}

void
stopping_release(int code, Datum arg)
{
	delivery_leave_marks();
	pool_terminate();
	followers_terminate();
	if (stopping.is_orderly)
		registry_release_database(NOTE_WANTED, stopping.come_back_at);
	else
		registry_release_database(NOTE_FAILED, clock_now() + RESTART_AFTER_ERROR);
}
