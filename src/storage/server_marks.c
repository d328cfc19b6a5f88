/*
 * What PostgreSQL and the file system leave behind when a data directory is copied or recovered.
 * sql/06_copies.sql compares these marks with the ones that a database has seen before.  None of
 * them depends on a host name, an address, a path or a device number.
 */
#include "postgres.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/htup_details.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "catalog/pg_control.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "storage/fd.h"

enum
{
	MARK_SYSTEM_ID,
	MARK_TIMELINE,
	MARK_BACKUP,
	MARK_BACKUP_TIMELINE,
	MARK_INODE,
	MARK_CREATED,
	MARK_COUNT,
};

/* What a history file says of a timeline that was not ended by a recovery target.  It is not
 * translated. */
#define NO_TARGET "no recovery target specified"

/* A change of full_page_writes can be logged before the record that ends a recovery. */
#define RECORDS_TO_END_OF_RECOVERY 4

/* NULL if there is no such file.  Any other failure raises, since a guess could release a copy. */
static FILE *
open_if_present(const char *path)
{
	FILE *file = AllocateFile(path, PG_BINARY_R);

	if (!file && errno != ENOENT)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
	return file;
}

/*
 * Every tool that takes a base backup adds a label, and the first start renames it.  The label has
 * the position and the time at which the backup began, so its hash tells backups apart.
 */
static void
read_backup_label(Datum *values, bool *nulls)
{
	FILE *file = open_if_present(BACKUP_LABEL_OLD);
	char label[2 * MAXPGPATH];

	nulls[MARK_BACKUP] = nulls[MARK_BACKUP_TIMELINE] = !file;
	if (!file)
		return;

	size_t size = fread(label, 1, sizeof(label) - 1, file);
	char segment[MAXFNAMELEN] = "";

	FreeFile(file);
	label[size] = '\0';
	(void) sscanf(label, "START WAL LOCATION: %*X/%*X (file %8s", segment);
	values[MARK_BACKUP] = UInt64GetDatum(hash_bytes_extended((uint8 *) label, (int) size, 0));
	values[MARK_BACKUP_TIMELINE] = Int64GetDatum(strtoll(segment, NULL, 16));
}

/* A new file can get a deleted one's inode, but not its generation.  Zero if there are none. */
static uint32
control_file_generation(void)
{
	FILE *file = open_if_present(XLOG_CONTROL_FILE);
	uint32 generation[2] = {0}; /* the request names a long, of which an int is written */

	if (!file)
		return 0;
	(void) ioctl(fileno(file), FS_IOC_GETVERSION, generation);
	FreeFile(file);
	return generation[0];
}

/*
 * The server and its tools only ever write pg_control in place.  So it stays the same file through
 * a rename, a change of owner and a mount on another host, and becomes another one in a copy.
 */
static void
identify_control_file(Datum *values, bool *nulls)
{
	struct statx file;
	unsigned int wanted = STATX_INO | STATX_BTIME;
	bool known = statx(AT_FDCWD, XLOG_CONTROL_FILE, 0, wanted, &file) == 0 &&
				 (file.stx_mask & wanted) == wanted;

	nulls[MARK_INODE] = nulls[MARK_CREATED] = !known;
	if (!known)
		return;
	values[MARK_INODE] = UInt64GetDatum(file.stx_ino ^ (uint64) control_file_generation() << 32);
	values[MARK_CREATED] =
		Int64GetDatum(file.stx_btime.tv_sec * INT64CONST(1000000000) + file.stx_btime.tv_nsec);
}

PG_FUNCTION_INFO_V1(saga_outbox_server_marks);
Datum
saga_outbox_server_marks(PG_FUNCTION_ARGS)
{
	Datum values[MARK_COUNT] = {[MARK_SYSTEM_ID] = UInt64GetDatum(GetSystemIdentifier())};
	bool nulls[MARK_COUNT] = {[MARK_TIMELINE] = RecoveryInProgress()};
	TupleDesc columns;

	if (!nulls[MARK_TIMELINE])
		values[MARK_TIMELINE] = Int64GetDatum(GetWALInsertionTimeLine());
	read_backup_label(values, nulls);
	identify_control_file(values, nulls);
	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

/* The server's own page readers raise when a segment has been recycled. */
static int
read_wal_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
	char path[MAXPGPATH];
	XLogSegNo segment;

	XLByteToSeg(page, segment, wal_segment_size);
	XLogFilePath(path, *(TimeLineID *) reader->private_data, segment, wal_segment_size);

	FILE *file = open_if_present(path);
	bool whole = file &&
				 fseek(file, (long) XLogSegmentOffset(page, wal_segment_size), SEEK_SET) == 0 &&
				 fread(buffer, XLOG_BLCKSZ, 1, file) == 1;

	if (file)
		FreeFile(file);
	return whole ? XLOG_BLCKSZ : -1;
}

/* A timeline can begin where a page does, but PostgreSQL 15 asserts that no read begins there. */
static XLogRecPtr
skip_page_header(XLogRecPtr position)
{
	if (XLogSegmentOffset(position, wal_segment_size) == 0)
		return position + SizeOfXLogLongPHD;
	return position % XLOG_BLCKSZ == 0 ? position + SizeOfXLogShortPHD : position;
}

/*
 * A promotion begins its timeline with a record of its own kind, and any other recovery with a
 * checkpoint.  This is false too if that part of the WAL is gone.
 */
static bool
begins_with_checkpoint(TimeLineID timeline, XLogRecPtr start)
{
	XLogReaderState *reader = XLogReaderAllocate(wal_segment_size, NULL,
												 XL_ROUTINE(.page_read = read_wal_page), &timeline);
	int kind = XLOG_NOOP;
	char *error;

	if (!reader)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	XLogBeginRead(reader, skip_page_header(start));
	for (int i = 0; i < RECORDS_TO_END_OF_RECOVERY && XLogReadRecord(reader, &error); i++)
	{
		if (XLogRecGetRmid(reader) == RM_XLOG_ID)
			kind = XLogRecGetInfo(reader) & ~XLR_INFO_MASK;
		if (kind == XLOG_END_OF_RECOVERY || kind == XLOG_CHECKPOINT_SHUTDOWN)
			break;
	}
	XLogReaderFree(reader);
	return kind == XLOG_CHECKPOINT_SHUTDOWN;
}

/* Until the server is restarted, it remembers whether it was told to end its recovery. */
static bool
recovery_ended_by_itself(TimeLineID current)
{
	TimeLineID replayed;

	return GetXLogReplayRecPtr(&replayed) != InvalidXLogRecPtr && replayed < current &&
		   !PromoteIsTriggered();
}

/* recovered_since(timeline): whether any later timeline was begun by other than a promotion. */
PG_FUNCTION_INFO_V1(saga_outbox_recovered_since);
Datum
saga_outbox_recovered_since(PG_FUNCTION_ARGS)
{
	int64 since = PG_GETARG_INT64(0);
	TimeLineID current = GetWALInsertionTimeLine();
	XLogRecPtr fork = InvalidXLogRecPtr; /* where the timeline of the next line began */
	char line[MAXPGPATH];

	if (current <= since)
		PG_RETURN_BOOL(false);
	TLHistoryFilePath(line, current);

	FILE *history = open_if_present(line);
	bool recovered = recovery_ended_by_itself(current);

	/* A line has a timeline, the position at which it ended, and the reason. */
	while (history && !recovered && fgets(line, sizeof(line), history))
	{
		char *rest;
		TimeLineID timeline = strtoul(line, &rest, 10);

		if (rest == line || timeline < since)
			continue;

		uint64 high = strtoul(rest, &rest, 16);
		uint64 low = strtoul(rest + strspn(rest, "/"), &rest, 16);

		recovered = !strstr(rest, NO_TARGET) ||
					(fork != InvalidXLogRecPtr && begins_with_checkpoint(timeline, fork));
		fork = high << 32 | low;
	}
	if (history)
		FreeFile(history);
	PG_RETURN_BOOL(recovered ||
				   (fork != InvalidXLogRecPtr && begins_with_checkpoint(current, fork)));
}
