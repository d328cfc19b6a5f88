/*
 * A library to preload, which puts the steady clocks and time() ahead by the seconds in the file
 * that SKIP_TIME_FILE names.  libfaketime fakes nothing in a process that was forked in a signal
 * handler during select(), which is how PostgreSQL 15 starts its background workers.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long
skipped_seconds(void)
{
	const char *path = getenv("SKIP_TIME_FILE");
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char text[32] = {0};

	if (fd < 0)
		return 0;

	ssize_t size = read(fd, text, sizeof(text) - 1);

	close(fd);
	return size > 0 ? strtol(text, NULL, 10) : 0;
}

int
clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int status = (int) syscall(SYS_clock_gettime, clock_id, tp);

	if (status == 0 && (clock_id == CLOCK_MONOTONIC || clock_id == CLOCK_MONOTONIC_RAW))
		tp->tv_sec += skipped_seconds();
	return status;
}

/* libcurl ages its DNS cache by this. */
time_t
time(time_t *timer)
{
	struct timespec now = {0};

	clock_gettime(CLOCK_REALTIME, &now);
	now.tv_sec += skipped_seconds();
	if (timer)
		*timer = now.tv_sec;
	return now.tv_sec;
}
