/*
 * Runs librdkafka's mock cluster, with as many brokers as its argument says, or one, and prints
 *their addresses.  Each line of input is answered with "ok" once it is done:
 *
 *	down, up		the broker stops or starts; it keeps its log
 *	hide TOPIC, show TOPIC	it says that the topic is unknown, or no longer does
 *	split TOPIC		the topic is made, with a partition on each of two brokers
 *	too-large		it refuses the next produce request as too large
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define BROKER_ID 1
#define PRODUCE_API 0
#define MAX_DESCRIPTOR 64

static void
split(rd_kafka_mock_cluster_t *cluster, const char *topic)
{
	rd_kafka_mock_topic_create(cluster, topic, 2, 1);
	for (int partition = 0; partition < 2; partition++)
		rd_kafka_mock_partition_set_leader(cluster, topic, partition, BROKER_ID + partition);
}

static void
obey(rd_kafka_mock_cluster_t *cluster, const char *line)
{
	if (strcmp(line, "down") == 0)
		rd_kafka_mock_broker_set_down(cluster, BROKER_ID);
	else if (strcmp(line, "up") == 0)
		rd_kafka_mock_broker_set_up(cluster, BROKER_ID);
	else if (strcmp(line, "too-large") == 0)
		rd_kafka_mock_push_request_errors(cluster, PRODUCE_API, 1,
										  RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE);
	else if (strncmp(line, "split ", strlen("split ")) == 0)
		split(cluster, line + strlen("split "));
	else
		rd_kafka_mock_topic_set_error(cluster, line + strlen("hide "),
									  *line == 'h' ? RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
												   : RD_KAFKA_RESP_ERR_NO_ERROR);
}

/* Otherwise answers wait for delayed acknowledgements.  Connections take this from the listener. */
static void
disable_nagle(void)
{
	for (int fd = 0; fd < MAX_DESCRIPTOR; fd++)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int
main(int argc, char **argv)
{
	int brokers = argc > 1 ? (int) strtol(argv[1], NULL, 10) : 1;
	char line[512];
	rd_kafka_t *host = rd_kafka_new(RD_KAFKA_PRODUCER, NULL, line, sizeof(line));
	rd_kafka_mock_cluster_t *cluster = host ? rd_kafka_mock_cluster_new(host, brokers) : NULL;

	if (!cluster)
		return 1;
	disable_nagle();
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	while (fflush(stdout) == 0 && fgets(line, sizeof(line), stdin))
	{
		line[strcspn(line, "\n")] = '\0';
		obey(cluster, line);
		puts("ok");
	}
	return 0;
}
