/*
 * Each message in a body carries a serial number "n" and the time "at" when it
 * was enqueued.  The first arrival of each serial number is appended to a file
 * as an Arrival.  The steps of a saga and the sinks of a fan-out share a body's
 * number, so a digit at the end of the path, as in /events/2, tells them apart.
 *
 * A request that is not as expected ends the program.
 */
#include "ledger.h"

#include <err.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_SERIAL (1 << 26)
#define SERIAL_LABEL "\"n\":"
#define FORM_SERIAL_LABEL "n="
#define STEP_PREFIX "POST /events/"
#define SERIALS_PER_STEP (MAX_SERIAL / 10)

/* Checking every signature would make the receiver the limit. */
#define SIGNATURE_SAMPLE 64

/* Microseconds since the Unix epoch, as doubles for JavaScript to read. */
typedef struct Arrival
{
	double arrived;
	double enqueued;
} Arrival;

static Expectations expected;
static unsigned char seen[MAX_SERIAL / CHAR_BIT];
static int64_t *latest_of_key;
static long distinct;
static long accepted;
static FILE *arrivals;

static double
microseconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double) time.tv_sec * 1e6 + (double) time.tv_nsec / 1e3;
}

static const char *
text_after(const char *text, const char *label)
{
	const char *found = strcasestr(text, label);

	if (found == NULL)
		errx(EXIT_FAILURE, "no %s in: %.1000s", label, text);
	return found + strlen(label);
}

int64_t
number_after(const char *text, const char *label)
{
	return strtoll(text_after(text, label), NULL, 10);
}

void
ledger_open(const char *path, Expectations expectations)
{
	expected = expectations;
	latest_of_key = calloc(expected.keys + 1, sizeof(*latest_of_key));
	arrivals = fopen(path, "wb");
	if (latest_of_key == NULL || arrivals == NULL)
		err(EXIT_FAILURE, "cannot open %s", path);
}

static void
check_signature(const char *head, const char *body)
{
	const char *id = text_after(head, "\nwebhook-id: ");
	unsigned char digest[EVP_MAX_MD_SIZE];
	char encoded[2 * EVP_MAX_MD_SIZE];
	unsigned int digest_size;
	char *content;
	int size = asprintf(&content, "%.*s.%ld.%s", (int) strcspn(id, "\r"), id,
						(long) number_after(head, "\nwebhook-timestamp:"), body);

	if (size < 0)
		err(EXIT_FAILURE, "cannot check a signature");
	HMAC(EVP_sha256(), expected.secret, (int) strlen(expected.secret), (unsigned char *) content,
		 size, digest, &digest_size);
	free(content);
	size = EVP_EncodeBlock((unsigned char *) encoded, digest, (int) digest_size);
	if (strncmp(text_after(head, "\nwebhook-signature: v1,"), encoded, size) != 0)
		errx(EXIT_FAILURE, "wrong signature in: %s", head);
}

static void
check_place(const char *head, int64_t n)
{
	if (expected.sinks != 0 && number_after(head, "?sink=") != n % expected.sinks)
		errx(EXIT_FAILURE, "message %ld came by the wrong sink: %s", (long) n, head);
	if (expected.keys == 0)
		return;
	if (n < latest_of_key[n % expected.keys])
		errx(EXIT_FAILURE, "message %ld came after a later one of its key", (long) n);
	latest_of_key[n % expected.keys] = n;
}

static int64_t
step_of(const char *head)
{
	size_t length = strlen(STEP_PREFIX);

	return strncmp(head, STEP_PREFIX, length) == 0 ? head[length] - '0' : 0;
}

static void
record_serial(const char *head, int64_t n, Arrival arrival)
{
	int64_t serial = step_of(head) * SERIALS_PER_STEP + n;

	if (n < 0 || serial < 0 || serial >= MAX_SERIAL)
		errx(EXIT_FAILURE, "serial number %ld is out of range", (long) n);
	accepted++;
	if (seen[serial / CHAR_BIT] & (1U << (serial % CHAR_BIT)))
		return;
	seen[serial / CHAR_BIT] |= 1U << (serial % CHAR_BIT);
	distinct++;
	check_place(head, n);
	if (fwrite(&arrival, sizeof(arrival), 1, arrivals) != 1)
		err(EXIT_FAILURE, "cannot record an arrival");
}

static void
record_message(const char *head, const char *message, double now)
{
	record_serial(head, number_after(message, SERIAL_LABEL),
				  (Arrival){now, (double) number_after(message, "\"at\":")});
}

void
ledger_record(const char *head, const char *body, long body_bytes)
{
	double now = microseconds(CLOCK_REALTIME);

	if (expected.body_bytes != 0 && body_bytes != expected.body_bytes)
		errx(EXIT_FAILURE, "a body has %ld bytes", body_bytes);
	if (expected.secret != NULL && accepted % SIGNATURE_SAMPLE == 0)
		check_signature(head, body);
	if (strncmp(body, FORM_SERIAL_LABEL, strlen(FORM_SERIAL_LABEL)) == 0)
		record_serial(head, number_after(body, FORM_SERIAL_LABEL), (Arrival){now, 0});
	else if (body[0] != '[' && body[body_bytes - 1] != '\n')
		record_message(head, body, now);
	else
		for (const char *next = body; (next = strstr(next + 1, SERIAL_LABEL)) != NULL;)
			record_message(head, next, now);
}

/* Flush the file, and print "DISTINCT ACCEPTED CPU_MICROSECONDS". */
void
ledger_report(void)
{
	if (fflush(arrivals) != 0)
		err(EXIT_FAILURE, "cannot record arrivals");
	printf("%ld %ld %.0f\n", distinct, accepted, microseconds(CLOCK_PROCESS_CPUTIME_ID));
}
