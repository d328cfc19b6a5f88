#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/ipc.h"

#include "worker/crash_marker.h"

static Activity unrecorded; /* an executor is not stopped by a full disk */
static volatile Activity *recorded = &unrecorded;

/* That directory outlasts a crash, and is left out of backups. */
static char *
path_of(int slot)
{
	return psprintf("%s/saga_outbox_%u_%d", PG_STAT_TMP_DIR, MyDatabaseId, slot);
}

void
crash_marker_note(const Activity *activity)
{
	*recorded = activity ? *activity : (Activity){0};
}

/* Another process has crashed, so ours is not to blame. */
static void
on_quit(SIGNAL_ARGS)
{
	crash_marker_note(NULL);
	SignalHandlerForCrashExit(postgres_signal_arg);
}

void
crash_marker_discard(int slot)
{
	unlink(path_of(slot));
}

static void
remove_file(int code, Datum slot)
{
	crash_marker_discard(DatumGetInt32(slot));
}

void
crash_marker_open(int slot)
{
	int fd = OpenTransientFile(path_of(slot), O_RDWR | O_CREAT);

	if (fd < 0)
		return;

	void *mapped = write(fd, &unrecorded, sizeof(Activity)) == sizeof(Activity)
					   ? mmap(NULL, sizeof(Activity), PROT_WRITE, MAP_SHARED, fd, 0)
					   : MAP_FAILED;

	CloseTransientFile(fd);
	if (mapped != MAP_FAILED)
		recorded = mapped;
	before_shmem_exit(remove_file, Int32GetDatum(slot));
	pqsignal(SIGQUIT, on_quit);
}

List *
crash_marker_recover(void)
{
	List *found = NIL;

	for (int slot = 0; slot < max_worker_processes; slot++)
	{
		int fd = OpenTransientFile(path_of(slot), O_RDONLY);
		Activity activity;

		if (fd < 0)
			continue;
		if (read(fd, &activity, sizeof(Activity)) == sizeof(Activity) && OidIsValid(activity.role))
			found = lappend(found, memcpy(palloc(sizeof(Activity)), &activity, sizeof(Activity)));
		CloseTransientFile(fd);
		crash_marker_discard(slot);
	}
	return found;
}
