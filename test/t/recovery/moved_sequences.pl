# Logical replication brings rows without their sequences, and outbox_activate() moves every one on.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(
	extension => 0,
	streaming => 'logical',
	conf => ['max_worker_processes = 16', 'wal_retrieve_retry_interval = 10ms']);
my $source = $node->connstr('old') =~ s/'/''/gr;

for my $database (qw(new old))
{
	$node->add_database($database);
	$node->sql(q{CREATE TABLE accounts (id int PRIMARY KEY, balance int); SELECT undo_track('accounts')});
}
$node->sql(
	q{INSERT INTO accounts VALUES (1, 100);
	SELECT nextval('saga_outbox.undo_order') FROM generate_series(1, 50)});
$node->sql_sink('here');
my $add = 'UPDATE accounts SET balance = balance + 10';
my $saga = $node->run_steps([auto_step('a'), signal_step('go'), auto_step('b'), sql_step('z')],
	a => $add, b => $add, z => 'SELECT fail()');
$node->await_step($saga, 'go');
$node->enqueue('here', $_, deliver_at => \q{now() + '1 day'}) for 1 .. 3;
$node->sql(
	q{SELECT outbox_hold();
	CREATE PUBLICATION everything FOR TABLE accounts, TABLES IN SCHEMA saga_outbox;
	SELECT pg_create_logical_replication_slot('move', 'pgoutput')});
my $sequences = q{SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'saga_outbox'};
my %reached = split /[|\n]/, $node->sql($sequences), -1;

$node->use_database('new')
  ->sql("CREATE SUBSCRIPTION move CONNECTION '$source' PUBLICATION everything WITH (create_slot = false)");
$node->becomes(q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel}, 't', 'every table is copied');
$node->sql('DROP SUBSCRIPTION move; SELECT outbox_activate()');

cmp_ok($node->sql("SELECT nextval('saga_outbox.$_')"), '>', $reached{$_} || 0, "$_ goes on")
  for sort keys %reached;
$node->call('saga_signal', $saga, 'go');
is($node->saga_wait($saga) . ' ' . $node->sql('SELECT balance FROM accounts'),
	'compensated 100', 'changes from before and after the move are undone in order');

$node->refuses(
	'BEGIN; CREATE SEQUENCE saga_outbox.forgotten; SELECT outbox_activate()',
	qr/forgotten/,
	'a sequence that has no rule cannot go unnoticed');

$node->finish;
done_testing();
