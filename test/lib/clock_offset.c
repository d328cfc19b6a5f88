/*
 * A library for LD_PRELOAD that moves the wall clock by the number of seconds which the symbolic
 * link CLOCK_OFFSET_LINK points to.  libfaketime does not reach PostgreSQL 15's background workers:
 * it stands aside during select(), and they are forked by a signal handler that interrupts one.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static struct timespec
moved_time(void)
{
	int saved_errno = errno;
	const char *link = getenv("CLOCK_OFFSET_LINK");
	char offset[32] = "";
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (link && readlink(link, offset, sizeof(offset) - 1) > 0)
		now.tv_sec += strtol(offset, NULL, 10);
	errno = saved_errno;
	return now;
}

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	struct timespec now = moved_time();

	*tv = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
	return 0;
}

time_t
time(time_t *timer)
{
	time_t now = moved_time().tv_sec;

	if (timer)
		*timer = now;
	return now;
}
