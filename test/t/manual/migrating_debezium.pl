# The move in docs/migrating.md from Debezium's outbox router, as it is written. The test stands in
# for the connector by reading its slot, and librdkafka's mock cluster for Kafka.
#
# Needs: kcat

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Broker::Kafka;
use Outbox::Files;
use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['wal_level = logical', 'max_wal_senders = 2']);
my $broker = Outbox::Broker::Kafka->new;
my @blocks = manual_blocks(
	'migrating', 'sql',
	'https://' => '',
	'"kafka.example:9092"' => sprintf('"%s", "username": "shop", "password": "%s"', $broker->address, $broker->password));
my ($table, $switch, $caught_up, $finish) = grep { /outboxevent|debezium/ } @blocks;
my $topic = 'outbox.event.Order';

sub id_of ($n) { return sprintf '00000000-0000-4000-8000-%012d', $n; }

# As applications do, it deletes the row at once.
sub emit ($n, $payload = qq('{"n": $n}'))
{
	return $node->sql(
		"SET ROLE app; BEGIN; INSERT INTO outboxevent VALUES ('${\ id_of($n)}', 'Order', '42', 'OrderPaid', $payload);
		 DELETE FROM outboxevent; COMMIT");
}

# Returns the number of inserts that the connector finds.
sub connector_reads ()
{
	return $node->sql(
		q{SELECT count(*) FROM pg_logical_slot_get_binary_changes('debezium', NULL, NULL,
			'proto_version', '1', 'publication_names', 'dbz_publication') WHERE get_byte(data, 0) = ascii('I')});
}

$broker->create($topic);
$node->sql(
	"$table ALTER TABLE outboxevent ADD PRIMARY KEY (id); CREATE ROLE app; GRANT ALL ON outboxevent TO app;
	 CREATE PUBLICATION dbz_publication FOR TABLE outboxevent;
	 SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')");
emit(1);

my ($switched) = $node->sql("$switch\\echo :switched") =~ /(\S+)\z/;
$caught_up = "\\set switched $switched\n$caught_up";
emit(2);
is($node->sql($caught_up), 'f', 'the connector is behind');
$node->sink_shows('events', 'state, pending', 'paused|1', 'and the new event waits for it');
is(connector_reads(), 2, 'it sends its backlog, and that event too');
is($node->sql($caught_up), 't', 'and has caught up');

$node->sql($finish);
is($node->sql('TABLE pg_replication_slots; TABLE pg_publication'), '', 'nothing of it is left');
emit(3, 'NULL');
$node->drain('events');

my %seen;
is_deeply(
	[grep { !$seen{$_}++ } map { "$_->{key} $_->{headers}{id} $_->{body}" } $broker->fetch($topic)],
	['42 ' . id_of(2) . ' {"n": 2}', '42 ' . id_of(3) . ' null'],
	"events since the switch have the router's topic, key and id header");

$node->finish;
done_testing();
