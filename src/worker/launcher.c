/*
 * Starts a dispatcher for each database that needs one.  At first that is every database, since
 * only a connection can tell which have the extension.  After that it goes by notes: from sessions
 * that found no dispatcher, and from dispatchers that left and want to come back.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "shared/registry.h"
#include "shared/workers.h"
#include "worker/environment.h"

/* A dispatcher that has not reported by then never started. */
#define START_TIMEOUT SECONDS(2)
#define BLOCKED_RETRY MILLISECONDS(200)

typedef struct Appointment
{
	Oid database;
	Instant wanted_at;
	Instant not_before;
} Appointment;

static List *appointments;

static Appointment *
appointment_for(Oid database)
{
	ListCell *cell;

	foreach(cell, appointments)
		if (((Appointment *) lfirst(cell))->database == database)
			return lfirst(cell);

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Appointment *appointment = palloc(sizeof(Appointment));

	*appointment = (Appointment){database, NEVER, 0};
	appointments = lappend(appointments, appointment);
	MemoryContextSwitchTo(caller);
	return appointment;
}

static void
apply_note(const Note *note)
{
	Appointment *appointment = appointment_for(note->database);

	if (note->kind == NOTE_WANTED)
		appointment->wanted_at = Min(appointment->wanted_at, note->at);
	else
	{
		appointment->wanted_at = note->at;
		appointment->not_before = note->kind == NOTE_FAILED ? note->at : 0;
	}
}

/* The OIDs of those that can be connected to. */
static List *
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *databases = NIL;
	HeapTuple row;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();

	Relation table = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(table, 0, NULL);

	while ((row = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
		MemoryContext transaction = MemoryContextSwitchTo(caller);

		if (database->datallowconn && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(table, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return databases;
}

static void
want_every_database(void)
{
	List *databases = list_databases();
	ListCell *cell;

	foreach(cell, databases)
		apply_note(&(Note){lfirst_oid(cell), NOTE_WANTED, clock_now()});
	list_free(databases);
}

static void
read_notes(void)
{
	Note notes[MAX_NOTES];
	bool overflowed;
	int count = registry_take_notes(notes, &overflowed);

	for (int i = 0; i < count; i++)
		apply_note(&notes[i]);
	if (overflowed)
		want_every_database();
}

static bool
database_exists(Oid database)
{
	List *databases = list_databases();
	bool exists = list_member_oid(databases, database);

	list_free(databases);
	return exists;
}

/* Returns false if there was no free worker slot. */
static bool
keep_appointment(Appointment *appointment, Instant now)
{
	if (environment_database_is_wanted(appointment->database) ||
		registry_has_orphans(appointment->database))
		appointment->not_before = now + BLOCKED_RETRY;
	else if (registry_has_dispatcher(appointment->database) ||
			 !database_exists(appointment->database))
		appointment->wanted_at = NEVER;
	else if (registry_slot_demand().fewest_executors > 0 &&
			 workers_start_dispatcher(appointment->database))
		appointment->not_before = now + START_TIMEOUT;
	else
		return false;
	return true;
}

static int
longest_waiting_first(const ListCell *a, const ListCell *b)
{
	Instant left = ((Appointment *) lfirst(a))->wanted_at;
	Instant right = ((Appointment *) lfirst(b))->wanted_at;

	return (left > right) - (left < right);
}

/* Returns when to look again. */
static Instant
start_dispatchers(void)
{
	Instant now = clock_now();
	Instant next = NEVER;
	bool crowded = false;
	ListCell *cell;

	list_sort(appointments, longest_waiting_first);
	foreach(cell, appointments)
	{
		Appointment *appointment = lfirst(cell);

		if (!crowded && Max(appointment->wanted_at, appointment->not_before) <= now)
			crowded = !keep_appointment(appointment, now);
		if (appointment->wanted_at != NEVER)
			next = Min(next, Max(appointment->wanted_at, appointment->not_before));
		else
		{
			appointments = foreach_delete_current(appointments, cell);
			pfree(appointment);
		}
	}
	registry_set_crowded(crowded);

	/* The postmaster wakes us when a dispatcher ends, but not when another worker does. */
	return crowded ? now + BLOCKED_RETRY : next;
}

static void
release(int code, Datum arg)
{
	registry_release_launcher();
}

PGDLLEXPORT void saga_outbox_launcher_main(Datum arg);

void
saga_outbox_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/* Exit code 0 tells the postmaster not to start this spare one again. */
	registry_attach();
	if (!registry_claim_launcher())
		proc_exit(0);
	before_shmem_exit(release, 0);

	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	pgstat_report_activity(STATE_IDLE, "waiting for a database to need a dispatcher");
	environment_override_settings();
	want_every_database();
	for (;;)
	{
		environment_reload_configuration();
		read_notes();
		clock_sleep_until(start_dispatchers());
	}
}
