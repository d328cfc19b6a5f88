/*
 * A buffered connection, with or without TLS, for drivers that do their own reading and writing.
 * It reads while it writes, so it cannot deadlock with a broker that answers as it goes.  A
 * function that returns false has broken the line.
 */
#ifndef BROKERS_WIRE_H
#define BROKERS_WIRE_H

#include "brokers/parts/deadline.h"
#include "brokers/parts/tls.h"

#define WIRE_INPUT_SIZE ((size_t) 256 * 1024)

typedef struct Wire
{
	OutboxLine *line;
	int socket;
	Tls tls;
	SSL *session;
	Deadline greeting_deadline;

	char *output;
	size_t output_capacity;
	size_t output_size;
	size_t written;

	size_t input_size;
	char input[WIRE_INPUT_SIZE];
} Wire;

/* Takes a zeroed Wire, which needs wire_close() whatever the result. */
extern bool wire_open(Wire *wire, OutboxLine *line, const OutboxEndpoint *endpoint);
extern void wire_close(Wire *wire);

/*
 * The steps of wire_open(), for a protocol whose server may greet in the clear before TLS.  Between
 * the two for TLS, wire_read_clear_line() puts that line in the input, or nothing if there is none.
 */
extern bool wire_connect(Wire *wire, OutboxLine *line, const OutboxEndpoint *endpoint);
extern bool wire_begin_tls(Wire *wire, const OutboxEndpoint *endpoint);
extern bool wire_read_clear_line(Wire *wire);
extern bool wire_finish_tls(Wire *wire);

extern void wire_put(Wire *wire, const void *bytes, size_t size);
extern void wire_consume(Wire *wire, size_t size);

static inline void
wire_put_text(Wire *wire, const char *text)
{
	wire_put(wire, text, strlen(text));
}

/* Writes what it can, waits that long at most, and adds to the input what has come. */
extern bool wire_exchange(Wire *wire, int wait_ms);

/* The same, within the time that is left for connecting. */
extern bool wire_await_greeting(Wire *wire);

#endif
