# Blocked steps, open transactions and strict isolation levels hold up no other saga.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sql(
	'CREATE TABLE counters (id int PRIMARY KEY, n int); INSERT INTO counters VALUES (1, 0), (2, 0)'
);
$node->define('free', [sql_step('a'), sql_step('b')]);
$node->define('blocked', [sql_step('a'), sql_step('b'), signal_step('go')], timeout => '1h');

my $session = $node->session;
$session->query_safe('BEGIN; UPDATE counters SET n = n + 1 WHERE id = 1');
my @blocked =
  map { $node->start_saga('blocked', b => 'UPDATE counters SET n = n + 1 WHERE id = 1') } 1, 2;
$node->await_blocked(2);
$node->start_sagas(100, 'free');
$node->all_end('free', 'completed 100', 'sagas go on while steps of others wait for a row');
$node->call('saga_signal', $blocked[0], 'go');
$node->call('saga_cancel', $blocked[1]);
is($node->saga_wait($_, '10ms'), 'running', 'a blocked saga is written to without waiting')
  for @blocked;
$session->query_safe('COMMIT');
$node->ends(
	$blocked[0],
	'completed: a:succeeded b:succeeded go:succeeded',
	'it goes on when the row is free');
$node->ends(
	$blocked[1],
	qr/^compensated: .*-b:succeeded -a:succeeded$/,
	'and the cancellation is applied');

$node->define('waiting', [signal_step('go')]);
my ($first, $second) = map { $node->start_saga('waiting') } 1, 2;
$session->query_safe("BEGIN; SELECT saga_cancel('$first'), saga_start('free')");
$node->call('saga_signal', $_, 'go') for $first, $second;
$node->ends($_, 'completed: go:succeeded', 'an uncommitted cancellation delays nothing')
  for $first, $second;
$session->query_safe('COMMIT');
$node->ends($first, qr/^completed/, 'and cannot change the end');
$node->all_end('free', 'completed 101', 'a start that commits late is not missed');

my $id = $node->start_saga('waiting');
$session->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT saga_wait('$id', '1ms')");
$node->call('saga_signal', $id, 'go');
is($session->query_safe("SELECT saga_wait('$id')"), 'completed',
	'saga_wait sees past its snapshot');
$session->quit;

$node->sql(q{ALTER DATABASE postgres SET default_transaction_isolation = 'serializable'});
$node->restart;
my $count = q{SELECT fail() WHERE current_setting('transaction_isolation') <> 'serializable';}
  . 'UPDATE counters SET n = (SELECT n FROM counters, pg_sleep(0.002) WHERE id = 2) + 1 WHERE id = 2';
$node->sql_sink('t', max_attempts => 1000);
$node->sql(
	sprintf
	  q{SELECT outbox_enqueue('t', to_jsonb(n), headers => %s) FROM generate_series(1, 100) n},
	$node->literals({ run => $count }));
$node->define('strict', [sql_step('a'), sql_step('b')], max_attempts => 1000);
$node->start_sagas(100, 'strict', a => $count, b => $count);
$node->all_end('strict', 'completed 100', 'steps run under a serializable default');
$node->drain('t');
is($node->sql('SELECT n FROM counters WHERE id = 2'),
	300, 'as do sinks, and no update is lost or repeated');

$node->finish;
done_testing();
