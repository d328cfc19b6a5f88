# Three clusters with an outbox each: they fan in to one place, and run sagas across each other.
# The statements for the postgres sinks and the saga are those of the manual.
# Needs: /usr/sbin/nats-server:nats-server kcat

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Broker::Kafka;
use Outbox::Broker::Nats;
use Outbox::Files;
use Outbox::Remote;
use Outbox::Test;

my @shards =
  map { Outbox::Node->launch(name => "shard$_", conf => ["listen_addresses = '127.0.0.1'"]) } 0 .. 2;
my $ledger = Outbox::Remote->launch;
my %brokers = (kafka => Outbox::Broker::Kafka->new, nats => Outbox::Broker::Nats->new);

sub sql_for ($south)
{
	return grep { /outbox_create_sink/ } manual_blocks(
		'scaling', 'sql',
		'host=ledger.example dbname=ledger' => 'host=127.0.0.1 dbname=postgres port=' . $ledger->port,
		'host=south.example dbname=shop user=shop' =>
		  'host=127.0.0.1 dbname=postgres port=' . $south->port,
		'"password": "..."' => '"password": "hunter2"');
}

$ledger->sql(
	q{CREATE TABLE booked (n serial, value int); GRANT ALL ON booked, booked_n_seq TO shop;
	  CREATE FUNCTION book(e jsonb) RETURNS void LANGUAGE sql
	  AS $$ INSERT INTO booked (value) VALUES ((e -> 'payload')::int) $$});
$_->create('orders') for values %brokers;

# Each key belongs to one shard: of the values 0 to 899, shard s has those that leave s by 3.
for my $s (0 .. 2)
{
	$shards[$s]->sql((sql_for($shards[$s]))[0]);
	$brokers{$_}->sink($shards[$s], $_, topics => '{orders}') for keys %brokers;
	$shards[$s]->sql(
		"SELECT outbox_enqueue('orders', to_jsonb(n), key => (n % 30)::text)
		 FROM generate_series($s, 899, 3) n");
}
$shards[1]->crash;
for my $shard (@shards) { $shard->drain($_) for 'ledger', keys %brokers; }

sub by_key (@values)
{
	my %keys;
	push @{ $keys{ $_ % 30 } }, $_ for @values;
	return \%keys;
}

is_deeply(by_key(split /\n/, $ledger->sql('SELECT value FROM booked ORDER BY n')),
	by_key(0 .. 899), 'a postgres sink gets all shards\' messages once, in key order');
for my $kind (sort keys %brokers)
{
	my %seen;
	my @first = grep { !$seen{ $_->{headers}{'outbox-id'} }++ } $brokers{$kind}->fetch('orders');
	is_deeply(by_key(map { $_->{body} } @first),
		by_key(0 .. 899), "$kind gets them in key order, under ids that differ across shards");
}

# Each shard pays the next. Every fifth credit is refused.
for my $s (0 .. 2)
{
	$shards[$s]->sql(
		q{CREATE TABLE account AS SELECT 1000 AS balance;
		  CREATE FUNCTION debit(jsonb) RETURNS void LANGUAGE sql AS 'UPDATE account SET balance = balance - 1';
		  CREATE FUNCTION refund(jsonb) RETURNS void LANGUAGE sql AS 'UPDATE account SET balance = balance + 1';
		  CREATE FUNCTION credit(step jsonb) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
			IF (step -> 'input')::int % 5 = 0 THEN RAISE 'closed'; END IF;
			UPDATE account SET balance = balance + 1;
		  END $$});
	$shards[$s]->sql((sql_for($shards[ ($s + 1) % 3 ]))[1]);
	$shards[$s]->alter_sink('south', backoff => '20ms', max_backoff => '500ms', max_attempts => 1000);
}
$shards[$_]->sql(
	"SELECT saga_start('transfer_to_south', to_jsonb(n)) FROM generate_series(1, 100 * ($_ + 1)) n")
  for 0 .. 2;
$shards[2]->crash;
for my $s (0 .. 2)
{
	$shards[$s]->becomes(
		q{SELECT count(*) FILTER (WHERE state = 'completed'), count(*) FILTER (WHERE state = 'compensated')
		  FROM saga_outbox.sagas},
		80 * ($s + 1) . '|' . 20 * ($s + 1), "the sagas of shard $s end");
}
is(join(' ', map { $_->sql('TABLE account') } @shards), '1160 920 920', 'and the money has moved once');

$_->finish for @shards;
done_testing();
