# A publication FOR ALL TABLES takes in the extension's tables. The publisher must work as before,
# and a subscriber must not deliver what the publisher delivers.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(
	extension => 0,
	streaming => 'logical',
	conf => ['max_worker_processes = 16', 'wal_retrieve_retry_interval = 10ms']);
my $receiver = Outbox::Receiver->new;
my $source = $node->connstr('shop') =~ s/'/''/gr;
my $orders = 'CREATE TABLE orders (id int PRIMARY KEY)';

$node->add_database('shop');
$node->sql(
	"$orders;
	ALTER TABLE effects REPLICA IDENTITY FULL;
	CREATE PUBLICATION everything FOR ALL TABLES;
	CREATE PUBLICATION application FOR TABLES IN SCHEMA public");
$node->http_sink('t', $receiver);
$node->sql_sink('here', topics => '{t}');
$node->sink('queue', 'pull', topics => '{t}');
$node->define('s', [sql_step('a'), signal_step('go'), sql_step('z')]);

# Makes the publisher insert, update and delete in its tables: retries, delays, receipts and mail.
sub work
{
	my ($n) = @_;
	$node->use_database('shop');
	$receiver->rules({ status => 500, times => 2 });
	$node->sql("INSERT INTO orders VALUES ($n)");
	$node->enqueue('t', $n, dedupe_key => $n, deliver_at => \q{now() + '20ms'});
	$node->becomes(q{SELECT outbox_ack('queue', ARRAY(SELECT id FROM outbox_lease('queue')))},
		1, "round $n: a pull sink works");
	my $saga = $node->start_saga('s');
	$node->call('saga_signal', $saga, 'go');
	is($node->saga_wait($saga), 'completed', 'a saga completes');
	$node->drain($_) for qw(t here queue);
	is($node->handled('t'), "@{[ 1 .. $n ]}", 'an SQL sink has each message once');
	return is($receiver->count('t', 'requests'), 3 * $n, 'and so has the receiver, after two failures');
}

# A subscription cannot make its own slot within one cluster.
sub subscription
{
	my ($database, $publication) = @_;
	$node->use_database($database);
	return "CREATE SUBSCRIPTION $database CONNECTION '$source' PUBLICATION $publication
		WITH (create_slot = false)";
}

sub await_replica
{
	my ($database, $count) = @_;
	$node->use_database($database);
	$node->becomes(q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel},
		't', "$database has copied every table");
	return $node->becomes('SELECT count(*) FROM orders', $count, 'and follows the publisher');
}

my $dispatcher = $node->await_worker('dispatcher');
work(1);
$node->sql("SELECT pg_create_logical_replication_slot('$_', 'pgoutput')") for qw(bare twin);

$node->sql('CREATE DATABASE bare');
$node->use_database('bare')->load('steps.sql');
$node->sql($orders);
$node->refuses(
	subscription('bare', 'everything'),
	qr/"saga_outbox.*" does not exist/,
	'a subscriber without the extension cannot take all tables');
$node->sql(subscription('bare', 'application'));
work(2);
await_replica('bare', 2);

$node->add_database('twin');
$node->sql("$orders; ALTER TABLE effects REPLICA IDENTITY FULL");
$node->sql(subscription('twin', 'everything'));
await_replica('twin', 2);
$node->use_database('shop')->sql('SELECT outbox_hold(); SELECT outbox_activate()');
work(3);
await_replica('twin', 3);
$node->becomes(q{SELECT state FROM saga_outbox.sinks WHERE name = 't'},
	'held', 'a subscriber with the extension is held, even when the publisher is activated');

# The subscriber takes over with a message and a saga pending.
$node->use_database('shop')->call('outbox_pause', 't');
$node->enqueue('t', 4);
my $saga = $node->start_saga('s');
$node->await_step($saga, 'go');
$node->drain('here');
is($node->await_worker('dispatcher'), $dispatcher, "the publisher's dispatcher has met no error");
$node->sql('SELECT outbox_hold(); INSERT INTO orders VALUES (4)');
await_replica('twin', 4);
$node->sql(q{DROP SUBSCRIPTION twin; SELECT outbox_activate(), outbox_resume('t')});
$node->enqueue('t', 5);
$receiver->gets('t', '1 2 3 4 5', 'once activated, the subscriber delivers old and new messages');
$node->drain('here');
is($node->sql(q{SELECT string_agg(value::text, ' ' ORDER BY value) FROM handled}),
	'1 2 3 4 5', 'its SQL sink repeats none');
$node->call('saga_signal', $saga, 'go');
is($node->saga_wait($saga), 'completed', 'its sagas go on');
$node->sql_sink('new');
$node->ends($node->run_steps([sql_step('a')]), 'completed: a:succeeded', 'and it takes new ones');

$node->finish;
done_testing();
