#include "postgres.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <unistd.h>

#include "brokers/parts/wire.h"

/* A buffer that has grown beyond this is given back once it is empty. */
#define KEPT_CAPACITY ((size_t) 1024 * 1024)

#define KEEPALIVE_SECONDS 10

/* The first byte of what a TLS server sends first. */
#define TLS_ALERT_RECORD 21
#define TLS_HANDSHAKE_RECORD 22

static bool
await_socket(const Wire *wire, short events, int wait_ms)
{
	return poll(&(struct pollfd){wire->socket, events}, 1, wait_ms) > 0;
}

/* Returns 0 or an errno. */
static int
connect_socket(Wire *wire, const OutboxEndpoint *endpoint)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	char port[8];
	int error = 0;

	snprintf(port, sizeof(port), "%d", endpoint->port);
	if (getaddrinfo(endpoint->address, port, &hints, &found) != 0)
		return EADDRNOTAVAIL;
	wire->socket = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (wire->socket < 0 || connect(wire->socket, found->ai_addr, found->ai_addrlen) != 0)
		error = errno;
	freeaddrinfo(found);
	if (error != EINPROGRESS)
		return error;
	if (!await_socket(wire, POLLOUT, deadline_left(wire->greeting_deadline)))
		return ETIMEDOUT;
	getsockopt(wire->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	return error;
}

/* What a failed call of OpenSSL waits for; 0 if it has failed for good. */
static short
wanted_events(const Wire *wire, int result)
{
	int error = SSL_get_error(wire->session, result);

	return (short) (error == SSL_ERROR_WANT_READ    ? POLLIN
					: error == SSL_ERROR_WANT_WRITE ? POLLOUT
													: 0);
}

/* OpenSSL reads from an empty buffer for now, so that it takes nothing from the socket. */
static bool
send_hello(Wire *wire)
{
	BIO *nothing = NULL;

	ERR_clear_error();
	wire->session = SSL_new(wire->tls.context);
	if (wire->session && SSL_set_wfd(wire->session, wire->socket) &&
		(nothing = BIO_new(BIO_s_mem())))
	{
		SSL_set0_rbio(wire->session, nothing);
		SSL_set_mode(wire->session,
					 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
		if (wanted_events(wire, SSL_connect(wire->session)) &&
			SSL_set_rfd(wire->session, wire->socket))
			return true;
	}
	saga_outbox_break(wire->line, "TLS: %s", tls_error());
	return false;
}

bool
wire_begin_tls(Wire *wire, const OutboxEndpoint *endpoint)
{
	return tls_prepare(&wire->tls, wire->line, endpoint) && send_hello(wire);
}

/* It looks before it reads, since the handshake may follow the line in the same packet. */
bool
wire_read_clear_line(Wire *wire)
{
	for (const char *end = NULL; !end && wire->input_size < WIRE_INPUT_SIZE;)
	{
		char *room = wire->input + wire->input_size;

		if (!await_socket(wire, POLLIN, deadline_left(wire->greeting_deadline)))
		{
			saga_outbox_break(wire->line, NO_GREETING);
			return false;
		}

		ssize_t size = recv(wire->socket, room, WIRE_INPUT_SIZE - wire->input_size, MSG_PEEK);

		if (size > 0 && wire->input_size == 0 &&
			(*room == TLS_HANDSHAKE_RECORD || *room == TLS_ALERT_RECORD))
			break;
		if (size > 0)
		{
			end = memchr(room, '\n', size);
			size = recv(wire->socket, room, end ? end + 1 - room : size, 0);
		}
		if (size <= 0)
		{
			saga_outbox_break(wire->line, "the broker closed the connection");
			return false;
		}
		wire->input_size += size;
	}
	return true;
}

bool
wire_finish_tls(Wire *wire)
{
	short events;

	do
	{
		ERR_clear_error();

		int result = SSL_connect(wire->session);

		if (result == 1)
			return true;
		events = wanted_events(wire, result);
	} while (events && await_socket(wire, events, deadline_left(wire->greeting_deadline)));
	saga_outbox_break(wire->line, "TLS: %s", events ? NO_GREETING : tls_error());
	return false;
}

/* A driver may wait without a time limit for a broker that has asked it to, but not for a dead one.
 */
static void
keep_alive(int socket)
{
	setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
}

bool
wire_connect(Wire *wire, OutboxLine *line, const OutboxEndpoint *endpoint)
{
	wire->line = line;
	wire->socket = -1;
	wire->greeting_deadline = deadline_in(endpoint->timeout_ms);
	if ((errno = connect_socket(wire, endpoint)) != 0)
	{
		saga_outbox_break(line, "could not connect: %m");
		return false;
	}
	setsockopt(wire->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	keep_alive(wire->socket);
	return true;
}

bool
wire_open(Wire *wire, OutboxLine *line, const OutboxEndpoint *endpoint)
{
	return wire_connect(wire, line, endpoint) &&
		   (!endpoint->tls || (wire_begin_tls(wire, endpoint) && wire_finish_tls(wire)));
}

void
wire_put(Wire *wire, const void *bytes, size_t size)
{
	if (wire->output_size + size > wire->output_capacity)
	{
		size_t capacity = (wire->output_size + size) * 3 / 2;
		char *grown = realloc(wire->output, capacity);

		if (!grown)
		{
			/* Half a message must never leave. */
			shutdown(wire->socket, SHUT_RDWR);
			saga_outbox_break(wire->line, "out of memory");
			return;
		}
		wire->output = grown;
		wire->output_capacity = capacity;
	}
	memcpy(wire->output + wire->output_size, bytes, size);
	wire->output_size += size;
}

void
wire_consume(Wire *wire, size_t size)
{
	wire->input_size -= size;
	memmove(wire->input, wire->input + size, wire->input_size);
}

/* Returns how many bytes have moved: 0 if none can now, and -1 if none ever will. */
static ssize_t
transfer(Wire *wire, bool writing, char *bytes, size_t size)
{
	if (!wire->session)
	{
		ssize_t moved = writing ? send(wire->socket, bytes, size, MSG_NOSIGNAL)
								: recv(wire->socket, bytes, size, 0);

		return moved > 0 ? moved : moved < 0 && errno == EAGAIN ? 0 : -1;
	}
	ERR_clear_error();

	int count = (int) Min(size, PG_INT32_MAX);
	int moved =
		writing ? SSL_write(wire->session, bytes, count) : SSL_read(wire->session, bytes, count);

	return moved > 0 ? moved : wanted_events(wire, moved) ? 0 : -1;
}

static void
drop_written(Wire *wire)
{
	wire->output_size -= wire->written;
	memmove(wire->output, wire->output + wire->written, wire->output_size);
	wire->written = 0;
	if (wire->output_size == 0 && wire->output_capacity > KEPT_CAPACITY)
	{
		free(wire->output);
		wire->output = NULL;
		wire->output_capacity = 0;
	}
}

static bool
write_output(Wire *wire)
{
	ssize_t moved = 1;

	while (wire->written < wire->output_size &&
		   (moved = transfer(wire, true, wire->output + wire->written,
							 wire->output_size - wire->written)) > 0)
		wire->written += moved;
	if (wire->written > wire->output_size / 2)
		drop_written(wire);
	return moved >= 0;
}

bool
wire_exchange(Wire *wire, int wait_ms)
{
	bool writable = write_output(wire);
	short events = wire->output_size > 0 ? POLLIN | POLLOUT : POLLIN;

	if (writable && !(wire->session && SSL_pending(wire->session)) &&
		!await_socket(wire, events, wait_ms))
		return true;

	ssize_t moved;
	size_t before = wire->input_size;

	/* OpenSSL gives one record at a time. */
	do
	{
		moved = transfer(wire, false, wire->input + wire->input_size,
						 WIRE_INPUT_SIZE - wire->input_size);
		wire->input_size += Max(moved, 0);
	} while (moved > 0 && wire->session && wire->input_size < WIRE_INPUT_SIZE);

	/* The broker's last words say more than that it has gone, which the next call will find. */
	if (wire->input_size > before || (writable && moved == 0))
		return true;
	saga_outbox_break(wire->line, "the broker closed the connection");
	return false;
}

bool
wire_await_greeting(Wire *wire)
{
	int wait_ms = deadline_left(wire->greeting_deadline);

	if (wait_ms == 0)
		saga_outbox_break(wire->line, NO_GREETING);
	return !saga_outbox_is_broken(wire->line) && wire_exchange(wire, wait_ms);
}

void
wire_close(Wire *wire)
{
	if (wire->session && SSL_is_init_finished(wire->session))
		SSL_shutdown(wire->session);
	SSL_free(wire->session);
	SSL_CTX_free(wire->tls.context);
	if (wire->socket >= 0)
		close(wire->socket);
	free(wire->output);
}
