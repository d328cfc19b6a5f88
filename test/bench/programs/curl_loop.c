/*
 * A bare libcurl loop: the ceiling for any sender built on libcurl.
 *
 * Usage: curl_loop URL CONCURRENCY TOPIC MESSAGES_FILE
 *
 * Each line of the file, "KEY<tab>PAYLOAD", is posted with the headers that
 * the extension sends.  There is no database, key order or retry.
 */
#include <curl/curl.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_HEADER 128
#define MAX_LINE 1024
#define POLL_TIMEOUT_MS 1000

enum
{
	HEADER_TYPE,
	HEADER_ACCEPT,
	HEADER_TOPIC,
	HEADER_ID,
	HEADER_TIMESTAMP,
	HEADER_KEY,
	HEADER_COUNT
};

/* A handle and its buffers, reused so that a request allocates nothing here. */
typedef struct Slot
{
	CURL *handle;
	struct curl_slist headers[HEADER_COUNT];
	char header_text[HEADER_COUNT][MAX_HEADER];
	char line[MAX_LINE];
} Slot;

static void
prepare(Slot *slot, const char *url, const char *topic)
{
	for (int i = 0; i < HEADER_COUNT; i++)
	{
		slot->headers[i].data = slot->header_text[i];
		slot->headers[i].next = i + 1 < HEADER_COUNT ? &slot->headers[i + 1] : NULL;
	}
	(void) snprintf(slot->header_text[HEADER_TYPE], MAX_HEADER, "content-type: application/json");
	/* An empty value removes the header that libcurl would add. */
	(void) snprintf(slot->header_text[HEADER_ACCEPT], MAX_HEADER, "accept:");
	(void) snprintf(slot->header_text[HEADER_TOPIC], MAX_HEADER, "outbox-topic: %s", topic);

	slot->handle = curl_easy_init();
	curl_easy_setopt(slot->handle, CURLOPT_URL, url);
	curl_easy_setopt(slot->handle, CURLOPT_PROXY, "");
	curl_easy_setopt(slot->handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(slot->handle, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(slot->handle, CURLOPT_HTTPHEADER, slot->headers);
	curl_easy_setopt(slot->handle, CURLOPT_PRIVATE, slot);
}

/* Start posting the next message; false when there is none. */
static bool
post_next(CURLM *multi, Slot *slot, FILE *messages)
{
	static unsigned long posted;
	char *rest = slot->line;
	const char *key;

	if (fgets(slot->line, MAX_LINE, messages) == NULL)
		return false;
	key = strsep(&rest, "\t");
	if (rest == NULL)
		errx(EXIT_FAILURE, "no tab in: %s", key);

	(void) snprintf(slot->header_text[HEADER_ID], MAX_HEADER,
					"webhook-id: 00000000-0000-7000-8000-%012lx", ++posted);
	(void) snprintf(slot->header_text[HEADER_TIMESTAMP], MAX_HEADER, "webhook-timestamp: %ld",
					(long) time(NULL));
	(void) snprintf(slot->header_text[HEADER_KEY], MAX_HEADER, "outbox-key: %s", key);
	curl_easy_setopt(slot->handle, CURLOPT_POSTFIELDS, strsep(&rest, "\n"));
	curl_multi_add_handle(multi, slot->handle);
	return true;
}

/* The slot of a finished request, or NULL. */
static Slot *
take_finished(CURLM *multi)
{
	int queued;
	CURLMsg *done = curl_multi_info_read(multi, &queued);
	Slot *slot;

	if (done == NULL)
		return NULL;
	if (done->data.result != CURLE_OK)
		errx(EXIT_FAILURE, "request failed: %s", curl_easy_strerror(done->data.result));
	curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &slot);
	curl_multi_remove_handle(multi, slot->handle);
	return slot;
}

static void
post_all(CURLM *multi, Slot *slots, long concurrency, FILE *messages)
{
	long active = 0;

	while (active < concurrency && post_next(multi, &slots[active], messages))
		active++;
	while (active > 0)
	{
		bool progressed = false;
		int running;
		Slot *slot;

		curl_multi_perform(multi, &running);
		while ((slot = take_finished(multi)) != NULL)
		{
			progressed = true;
			if (!post_next(multi, slot, messages))
				active--;
		}
		if (!progressed)
			curl_multi_poll(multi, NULL, 0, POLL_TIMEOUT_MS, NULL);
	}
}

int
main(int argc, char **argv)
{
	long concurrency;
	FILE *messages;
	CURLM *multi;
	Slot *slots;

	if (argc != 5)
		errx(EXIT_FAILURE, "usage: curl_loop URL CONCURRENCY TOPIC MESSAGES_FILE");
	concurrency = strtol(argv[2], NULL, 10);
	messages = fopen(argv[4], "r");
	if (messages == NULL)
		err(EXIT_FAILURE, "cannot open %s", argv[4]);
	slots = calloc(concurrency, sizeof(Slot));
	if (slots == NULL)
		err(EXIT_FAILURE, "cannot allocate %ld slots", concurrency);

	curl_global_init(CURL_GLOBAL_DEFAULT);
	multi = curl_multi_init();
	curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, concurrency);
	for (long i = 0; i < concurrency; i++)
		prepare(&slots[i], argv[1], argv[3]);
	post_all(multi, slots, concurrency, messages);
	free(slots);
	return EXIT_SUCCESS;
}
