/*
 * An HTTP/1.1 receiver cheap enough never to be the bottleneck.
 *
 * Usage: receiver DELAY_MS ARRIVALS_FILE
 *
 * It listens on a free loopback port, prints the port, and answers every
 * request with 204 after DELAY_MS.  A body carries a serial number "n" and the
 * time "at" when it was enqueued.  The first arrival of each serial number is
 * appended to ARRIVALS_FILE as an Arrival.  The steps of a saga share a body's
 * number, so a digit at the end of the path, as in /events/2, tells them apart.
 *
 * Input on stdin flushes that file and prints "DISTINCT REQUESTS".  The end of
 * stdin ends the program, so that it cannot outlive the benchmark.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define MAX_SERIAL (1 << 26)
#define STEP_PREFIX "POST /events/"
#define SERIALS_PER_STEP (MAX_SERIAL / 10)
#define MAX_DESCRIPTORS 1024
#define MAX_REQUEST 4096
#define MAX_EVENTS 256
#define USECS_PER_SEC 1000000

/* Microseconds since the Unix epoch, as doubles for JavaScript to read. */
typedef struct Arrival
{
	double arrived;
	double enqueued;
} Arrival;

typedef struct Connection
{
	int fd;
	int64_t answer_at; /* monotonic microseconds; 0 when no answer is owed */
	TAILQ_ENTRY(Connection) link;
	size_t used;
	char request[MAX_REQUEST];
} Connection;

/* The delay is constant, so arrival order is also the order of answers. */
static TAILQ_HEAD(, Connection) owed = TAILQ_HEAD_INITIALIZER(owed);
static Connection connections[MAX_DESCRIPTORS];
static unsigned char seen[MAX_SERIAL / CHAR_BIT];
static long distinct;
static long requests;
static int64_t delay;
static FILE *arrivals;
static int poller;

static int64_t
now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * USECS_PER_SEC + time.tv_nsec / 1000;
}

static void
watch(int fd)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) != 0)
		err(EXIT_FAILURE, "cannot watch descriptor %d", fd);
}

/* Listen on a free loopback port, and print it. */
static int
open_listener(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *) &address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
		getsockname(fd, (struct sockaddr *) &address, &size) != 0)
		err(EXIT_FAILURE, "cannot listen");
	printf("%d\n", ntohs(address.sin_port));
	return fd;
}

static void
accept_connection(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);

	if (fd < 0)
		err(EXIT_FAILURE, "cannot accept");
	if (fd >= MAX_DESCRIPTORS)
		errx(EXIT_FAILURE, "too many connections");
	connections[fd] = (Connection){.fd = fd};
	watch(fd);
}

/* The integer that follows a label, which every request must have. */
static int64_t
number_after(const char *text, const char *label)
{
	const char *found = strcasestr(text, label);

	if (found == NULL)
		errx(EXIT_FAILURE, "no %s in: %s", label, text);
	return strtoll(found + strlen(label), NULL, 10);
}

static int64_t
step_of(const char *request)
{
	size_t length = strlen(STEP_PREFIX);

	return strncmp(request, STEP_PREFIX, length) == 0 ? request[length] - '0' : 0;
}

static void
record(const char *request, const char *body)
{
	int64_t serial = step_of(request) * SERIALS_PER_STEP + number_after(body, "\"n\":");
	Arrival arrival = {(double) now(CLOCK_REALTIME), (double) number_after(body, "\"at\":")};

	if (serial < 0 || serial >= MAX_SERIAL)
		errx(EXIT_FAILURE, "serial number out of range in: %s", body);
	requests++;
	if (seen[serial / CHAR_BIT] & (1U << (serial % CHAR_BIT)))
		return;
	seen[serial / CHAR_BIT] |= 1U << (serial % CHAR_BIT);
	distinct++;
	if (fwrite(&arrival, sizeof(arrival), 1, arrivals) != 1)
		err(EXIT_FAILURE, "cannot record an arrival");
}

static void
cancel_answer(Connection *connection)
{
	if (connection->answer_at != 0)
		TAILQ_REMOVE(&owed, connection, link);
	connection->answer_at = 0;
}

/* A failed send needs no handling: the next read finds the connection closed. */
static void
answer(Connection *connection)
{
	static const char response[] = "HTTP/1.1 204 No Content\r\n\r\n";

	cancel_answer(connection);
	(void) send(connection->fd, response, sizeof(response) - 1, MSG_NOSIGNAL);
}

/* Read what has come, and act on it once it is a whole request. */
static void
read_request(Connection *connection)
{
	char *request = connection->request;
	ssize_t got =
		recv(connection->fd, request + connection->used, MAX_REQUEST - 1 - connection->used, 0);
	const char *body;
	int64_t missing;

	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0)
	{
		cancel_answer(connection);
		close(connection->fd);
		return;
	}
	connection->used += got;
	request[connection->used] = '\0';

	body = strstr(request, "\r\n\r\n");
	if (body == NULL)
		return;
	body += strlen("\r\n\r\n");
	missing = number_after(request, "\ncontent-length:") - (request + connection->used - body);
	if (missing > 0)
		return;
	if (missing < 0 || connection->answer_at != 0)
		errx(EXIT_FAILURE, "pipelined requests are not supported");

	record(request, body);
	connection->used = 0;
	if (delay == 0)
		answer(connection);
	else
	{
		connection->answer_at = now(CLOCK_MONOTONIC) + delay;
		TAILQ_INSERT_TAIL(&owed, connection, link);
	}
}

/* Send the answers that are due, and set the timer for the next; that also clears it. */
static void
answer_due(int timer)
{
	struct itimerspec next = {0};
	Connection *first;

	while ((first = TAILQ_FIRST(&owed)) != NULL && first->answer_at <= now(CLOCK_MONOTONIC))
		answer(first);
	if (first != NULL)
	{
		next.it_value.tv_sec = first->answer_at / USECS_PER_SEC;
		next.it_value.tv_nsec = first->answer_at % USECS_PER_SEC * 1000;
	}
	if (timerfd_settime(timer, TFD_TIMER_ABSTIME, &next, NULL) != 0)
		err(EXIT_FAILURE, "cannot set the timer");
}

static void
report_or_exit(void)
{
	char input;

	if (read(STDIN_FILENO, &input, 1) != 1)
		exit(EXIT_SUCCESS);
	if (fflush(arrivals) != 0)
		err(EXIT_FAILURE, "cannot record arrivals");
	printf("%ld %ld\n", distinct, requests);
}

int
main(int argc, char **argv)
{
	int listener;
	int timer;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: receiver DELAY_MS ARRIVALS_FILE");
	delay = strtoll(argv[1], NULL, 10) * 1000;
	arrivals = fopen(argv[2], "wb");
	if (arrivals == NULL)
		err(EXIT_FAILURE, "cannot open %s", argv[2]);
	setlinebuf(stdout);

	poller = epoll_create1(0);
	timer = timerfd_create(CLOCK_MONOTONIC, 0);
	listener = open_listener();
	watch(STDIN_FILENO);
	watch(timer);
	watch(listener);

	for (;;)
	{
		struct epoll_event events[MAX_EVENTS];
		int ready = epoll_wait(poller, events, MAX_EVENTS, -1);

		for (int i = 0; i < ready; i++)
		{
			int fd = events[i].data.fd;

			if (fd == STDIN_FILENO)
				report_or_exit();
			else if (fd == listener)
				accept_connection(listener);
			else if (fd != timer)
				read_request(&connections[fd]);
		}
		if (delay != 0)
			answer_due(timer);
	}
}
