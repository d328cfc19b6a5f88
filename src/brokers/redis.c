/*
 * Redis streams: pipelined XADD commands, whose replies come in order.  Before version 1.0 hiredis
 * has no TLS, so it only formats and parses.
 */
#include "postgres.h"

#include <hiredis/hiredis.h>

#include "fmgr.h"

#include "brokers/parts/wire.h"

PG_MODULE_MAGIC;

#define BODY_FIELD "payload"
#define MAX_REPLY_SIZE 65536
#define MAX_ELEMENTS 1024

#if HIREDIS_MAJOR >= 1
typedef size_t ElementCount;
#else
typedef int ElementCount;
#endif

typedef struct Config
{
	bool create_stream;
	int max_length;
} Config;

typedef struct Redis
{
	const Config *config;
	char max_length[16];
	redisReader *reader;
	redisReplyObjectFunctions builders; /* the library's, with create_array() */
	void *(*create_any_array)(const redisReadTask *task, ElementCount count);
	size_t unanswered_bytes; /* read since the last whole reply */
	Wire wire;
} Redis;

static const Option options[] = {
	{"create_stream", OPTION_BOOLEAN, offsetof(Config, create_stream), "true"},
	{"max_length", OPTION_INTEGER, offsetof(Config, max_length), .min = 1, .max = PG_INT32_MAX},
	{NULL},
};

static void
prepare(const OutboxEndpoint *endpoint, void *config)
{
	if (endpoint->path && endpoint->path[strspn(endpoint->path, "0123456789")])
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the path of a Redis URL must be the number of a database"));
}

/* The library allocates for as many elements as are announced, before any has come. */
static void *
create_array(const redisReadTask *task, ElementCount count)
{
	const Redis *redis = task->privdata;

	return count <= MAX_ELEMENTS ? redis->create_any_array(task, count) : NULL;
}

static void
limit_arrays(Redis *redis)
{
	redis->builders = *redis->reader->fn;
	redis->create_any_array = redis->builders.createArray;
	redis->builders.createArray = create_array;
	redis->reader->fn = &redis->builders;
	redis->reader->privdata = redis;
}

/* Without sizes the words are strings. */
static void
put_command(Redis *redis, int count, const char **words, const size_t *sizes)
{
	char *command;
	long long size = redisFormatCommandArgv(&command, count, words, sizes);

	if (size < 0)
	{
		saga_outbox_break(redis->wire.line, "out of memory");
		return;
	}
	wire_put(&redis->wire, command, size);
	redisFreeCommand(command);
}

/* Gives NULL if no whole reply has come.  Returns false if the line has broken. */
static bool
take_reply(Redis *redis, redisReply **reply)
{
	Wire *wire = &redis->wire;

	*reply = NULL;
	redis->unanswered_bytes += wire->input_size;
	redisReaderFeed(redis->reader, wire->input, wire->input_size);
	wire_consume(wire, wire->input_size);
	if (redisReaderGetReply(redis->reader, (void **) reply) != REDIS_OK ||
		(!*reply && redis->unanswered_bytes > MAX_REPLY_SIZE))
	{
		saga_outbox_break(wire->line, "the answer is not in the Redis protocol");
		return false;
	}
	if (*reply)
		redis->unanswered_bytes = 0;

	/* The error for an unknown command quotes its arguments. */
	char *quote =
		*reply && (*reply)->type == REDIS_REPLY_ERROR ? strstr((*reply)->str, ", with args") : NULL;

	if (quote)
		*quote = '\0';
	return true;
}

static bool
is_error(const redisReply *reply, const char *start)
{
	return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, start, strlen(start)) == 0;
}

/* Of the answers to the greeting, only HELLO's is an array. */
static const char *
login_error(const redisReply *reply)
{
	for (size_t i = 0; reply->type == REDIS_REPLY_ARRAY && i < reply->elements; i++)
		if (reply->element[i]->type == REDIS_REPLY_STRING &&
			strcmp(reply->element[i]->str, "replica") == 0)
			return "the server is a replica";
	if (is_error(reply, "ERR unknown command") && strstr(reply->str, "HELLO"))
		return NULL;
	return is_error(reply, "") ? reply->str : NULL;
}

static bool
ask(Redis *redis, int count, const char **words)
{
	redisReply *reply;

	put_command(redis, count, words, NULL);
	while (take_reply(redis, &reply) && !reply && wire_await_greeting(&redis->wire))
		continue;
	if (!reply)
		return false;

	const char *problem = login_error(reply);

	if (problem)
		saga_outbox_break(redis->wire.line, "%s", problem);
	freeReplyObject(reply);
	return !problem;
}

static bool
greet(Redis *redis, const OutboxEndpoint *endpoint)
{
	const char *user = endpoint->username;
	const char *password = endpoint->password ? endpoint->password : "";

	if (user && !ask(redis, 3, (const char *[]){"AUTH", user, password}))
		return false;
	if (!user && *password && !ask(redis, 2, (const char *[]){"AUTH", password}))
		return false;
	if (endpoint->path && !ask(redis, 2, (const char *[]){"SELECT", endpoint->path}))
		return false;
	return ask(redis, 2, (const char *[]){"HELLO", "2"});
}

static void
disconnect(void *connection)
{
	Redis *redis = connection;

	wire_close(&redis->wire);
	redisReaderFree(redis->reader);
	free(redis);
}

static void *
connect_to(OutboxLine *line, const OutboxEndpoint *endpoint, const void *config)
{
	Redis *redis = calloc(1, sizeof(Redis));

	if (!redis || !(redis->reader = redisReaderCreate()))
	{
		saga_outbox_break(line, "out of memory");
		free(redis);
		return NULL;
	}
	limit_arrays(redis);
	redis->config = config;
	snprintf(redis->max_length, sizeof(redis->max_length), "%d", redis->config->max_length);
	if (wire_open(&redis->wire, line, endpoint) && greet(redis, endpoint))
		return redis;
	disconnect(redis);
	return NULL;
}

static void
send_parcel(void *connection, OutboxParcel *parcel)
{
	Redis *redis = connection;
	const char *words[9 + 2 * OUTBOX_MAX_HEADERS];
	size_t sizes[lengthof(words)];
	int count = 0;

	words[count++] = "XADD";
	words[count++] = parcel->destination;
	if (!redis->config->create_stream)
		words[count++] = "NOMKSTREAM";
	if (redis->config->max_length > 0)
	{
		words[count++] = "MAXLEN";
		words[count++] = "~";
		words[count++] = redis->max_length;
	}
	words[count++] = "*";
	for (int i = 0; i < parcel->header_count; i++)
	{
		if (strcmp(parcel->headers[i].name, BODY_FIELD) == 0)
			continue;
		words[count++] = parcel->headers[i].name;
		words[count++] = parcel->headers[i].value;
	}
	words[count++] = BODY_FIELD;
	for (int i = 0; i < count; i++)
		sizes[i] = strlen(words[i]);
	words[count] = parcel->body;
	sizes[count++] = parcel->body_size;
	put_command(redis, count, words, sizes);
}

static void
settle(OutboxLine *line, const redisReply *reply)
{
	OutboxParcel *parcel = saga_outbox_unsettled(line, NULL);
	const char *error = is_error(reply, "") ? reply->str : "unexpected reply to XADD";

	/* Another host may be the primary now. */
	if (!parcel || is_error(reply, "READONLY") || is_error(reply, "LOADING"))
		saga_outbox_break(line, "%s", error);
	else if (reply->type == REDIS_REPLY_STRING)
		saga_outbox_settle(line, parcel, OUTBOX_DELIVERED, NULL);
	else if (reply->type == REDIS_REPLY_NIL)
		saga_outbox_settle(line, parcel, OUTBOX_FAILED, "the stream does not exist");
	else if (is_error(reply, "ERR Protocol error"))
	{
		saga_outbox_settle(line, parcel, OUTBOX_REFUSED, "larger than proto-max-bulk-len");
		saga_outbox_break(line, "%s", error);
	}
	else
		saga_outbox_settle(line, parcel, OUTBOX_FAILED, error);
}

static void
receive(void *connection, int wait_ms)
{
	Redis *redis = connection;
	redisReply *reply;

	wire_exchange(&redis->wire, wait_ms);
	while (!saga_outbox_is_broken(redis->wire.line) && take_reply(redis, &reply) && reply)
	{
		settle(redis->wire.line, reply);
		freeReplyObject(reply);
	}
}

const OutboxDriver saga_outbox_driver = {
	.interface = OUTBOX_DRIVER_INTERFACE,
	.scheme = "redis",
	.tls_scheme = "rediss",
	.port = 6379,
	.tls_port = 6379,
	.destination_option = "stream",
	.options = options,
	.config_size = sizeof(Config),
	.prepare = prepare,
	.connect = connect_to,
	.send = send_parcel,
	.receive = receive,
	.disconnect = disconnect,
};
