/*
 * A bare RabbitMQ client, since Debian packages no load tool for that broker.
 *
 * Usage: amqp_load HOST PORT USER PASSWORD QUEUE < PAYLOADS
 *
 * Each line of the input is published as the extension would: persistent,
 * mandatory, confirmed, and with the same headers.  There is no database, key
 * order or retry.
 */
#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHANNEL 1
#define MAX_LINE 1024
#define MAX_HEADER 64
#define KEYS 50000
#define CONTENT_TYPE "application/json"

/* So many messages may await their confirmation, as with the sink's default concurrency. */
#define WINDOW 1024

#define bytes_of(string) amqp_cstring_bytes(string)

static void
check_reply(amqp_rpc_reply_t reply, const char *action)
{
	if (reply.reply_type != AMQP_RESPONSE_NORMAL)
		errx(EXIT_FAILURE, "cannot %s", action);
}

static amqp_connection_state_t
connect_to(const char *host, const char *port, const char *user, const char *password)
{
	amqp_connection_state_t broker = amqp_new_connection();

	if (amqp_socket_open(amqp_tcp_socket_new(broker), host, (int) strtol(port, NULL, 10)) != 0)
		errx(EXIT_FAILURE, "cannot connect");
	check_reply(amqp_login(broker, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, user,
						   password),
				"log in");
	amqp_channel_open(broker, CHANNEL);
	check_reply(amqp_get_rpc_reply(broker), "open a channel");
	amqp_confirm_select(broker, CHANNEL);
	check_reply(amqp_get_rpc_reply(broker), "ask for confirmations");
	return broker;
}

/* Without this each message would be a packet, and the broker would have to read it alone. */
static void
set_cork(amqp_connection_state_t broker, int on)
{
	if (setsockopt(amqp_get_sockfd(broker), IPPROTO_TCP, TCP_CORK, &on, sizeof(on)) != 0)
		err(EXIT_FAILURE, "cannot cork the socket");
}

static void
publish(amqp_connection_state_t broker, const char *queue, uint64_t number, const char *payload)
{
	char id[MAX_HEADER];
	char key[MAX_HEADER];

	(void) snprintf(id, sizeof(id), "00000000-0000-7000-8000-%012lx", (unsigned long) number);
	(void) snprintf(key, sizeof(key), "customer-%d", (int) (number % KEYS));

	amqp_table_entry_t headers[] = {
		{bytes_of("outbox-id"), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of(id)}}},
		{bytes_of("outbox-topic"), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of("order.paid")}}},
		{bytes_of("outbox-key"), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of(key)}}},
		{bytes_of("content-type"), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of(CONTENT_TYPE)}}},
	};
	amqp_basic_properties_t properties = {
		._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG |
				  AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG |
				  AMQP_BASIC_TIMESTAMP_FLAG,
		.content_type = bytes_of(CONTENT_TYPE),
		.headers = {sizeof(headers) / sizeof(headers[0]), headers},
		.delivery_mode = AMQP_DELIVERY_PERSISTENT,
		.message_id = bytes_of(id),
		.timestamp = time(NULL),
	};

	if (amqp_basic_publish(broker, CHANNEL, amqp_empty_bytes, bytes_of(queue), 1, 0, &properties,
						   bytes_of(payload)) != AMQP_STATUS_OK)
		errx(EXIT_FAILURE, "cannot publish");
}

/* The highest number that the next confirmation covers.  One queue confirms in order. */
static uint64_t
await_confirmation(amqp_connection_state_t broker)
{
	amqp_frame_t frame;

	amqp_maybe_release_buffers(broker);
	if (amqp_simple_wait_frame(broker, &frame) != AMQP_STATUS_OK ||
		frame.frame_type != AMQP_FRAME_METHOD || frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
		errx(EXIT_FAILURE, "a message was not confirmed");
	return ((amqp_basic_ack_t *) frame.payload.method.decoded)->delivery_tag;
}

int
main(int argc, char **argv)
{
	char line[MAX_LINE];
	uint64_t published = 0;
	uint64_t confirmed = 0;

	if (argc != 6)
		errx(EXIT_FAILURE, "usage: amqp_load HOST PORT USER PASSWORD QUEUE < PAYLOADS");

	amqp_connection_state_t broker = connect_to(argv[1], argv[2], argv[3], argv[4]);

	do
	{
		set_cork(broker, 1);
		while (published - confirmed < WINDOW && fgets(line, sizeof(line), stdin) != NULL)
		{
			line[strcspn(line, "\n")] = '\0';
			publish(broker, argv[5], ++published, line);
		}
		set_cork(broker, 0);
		if (confirmed < published)
			confirmed = await_confirmation(broker);
	} while (confirmed < published || !feof(stdin));
	check_reply(amqp_connection_close(broker, AMQP_REPLY_SUCCESS), "close the connection");
	return EXIT_SUCCESS;
}
