# The SQL sink runs each message once and in key order, whichever process ends and whenever.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["wal_writer_delay = '10s'"]);
$node->sql_sink('t', max_attempts => 1000, timeout => '1h');

my %blows = (
	'executors are terminated' => sub { $node->terminate('executor') },
	'the dispatcher is terminated' => sub { $node->terminate('dispatcher') },
	'the server is stopped' => sub { $node->crash },
	'the postmaster is killed' => sub { $node->crash('postmaster') });
my $total = 0;

for my $blow (sort keys %blows)
{
	# One key stops at the gate, so the blow always finds a function running. It comes as soon as
	# the others have begun, when their work is ahead of the sink's saved progress.
	my $gate = $node->close_gate;
	$node->sql(
		qq{SELECT count(outbox_enqueue('t', to_jsonb(n), key => (n % 20)::text, headers => jsonb_build_object(
			'run', CASE n - $total WHEN 100 THEN 'SELECT gate()' ELSE 'SELECT pg_sleep(0.001) WHERE random() < 0.2' END)))
		   FROM generate_series($total + 1, $total + 1500) n});
	$total += 1500;
	$node->await_blocked(1);
	$blows{$blow}->();
	$gate->{run}->kill_kill;

	$node->drain('t');
	is($node->sql('SELECT count(*), count(DISTINCT value) FROM handled'),
		"$total|$total", "$blow: each message has run once");
}

is(
	$node->sql(
		q{SELECT value FROM (SELECT value, lag(value) OVER (PARTITION BY key ORDER BY n) FROM handled) h
		  WHERE value <> lag + 20}),
	'',
	'in the order of its key');

$node->crash;
$node->drain('t');
is($node->sql('SELECT count(*) FROM handled'),
	$total, 'what outbox_wait has reported is neither lost nor repeated by a crash');

$node->sql_sink('fatal', max_attempts => 2);
my $id =
  $node->enqueue('fatal', 1, headers => { run => 'SELECT pg_terminate_backend(pg_backend_pid())' });
$node->enqueue('fatal', 2);
$node->delivery_shows($id, 'status, attempts', 'dead|2', 'a message that ends its executor dies');
eventually(sub { $node->handled('fatal') }, '2', 'alone');

$node->finish;
done_testing();
