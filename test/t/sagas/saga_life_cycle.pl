# Sagas without preloading, held, and with their database or the extension dropped under them.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(preload => 0);
my $done = 'completed: go:succeeded a:succeeded';
$node->define('s', [signal_step('go'), sql_step('a')]);
my $id = $node->start_saga('s');
$node->await_step($id, 'go');
$node->restart;
$node->call('saga_signal', $id, 'go');
$node->all_end('s', 'completed 1', 'without preloading, a signal starts the workers');

$node->sql_sink('t');
$id = $node->start_saga('s');
$node->sql('SELECT outbox_hold()');
$node->call('saga_signal', $id, 'go');
my $other = $node->run_steps([sql_step('a')]);
$node->enqueue('t', 1);
is($node->saga_wait($id, '300ms'), 'running', 'a held database moves no saga');
$node->restart;
is($node->saga_wait($other, '300ms'), 'running', 'nor after a restart');
is($node->effects($other) . $node->handled('t'), '', 'and runs no function');
$node->sql('SELECT outbox_activate()');
$node->ends($id, $done, 'until it is activated');
$node->ends($other, 'completed: a:succeeded', 'for new sagas too');
eventually(sub { $node->handled('t') }, 1, 'and for SQL sinks');

# Leaves a step and a sink's function running until "broken" is emptied. Returns the saga.
sub occupy
{
	my $stall = 'SELECT pg_sleep(3600) FROM broken';
	$node->sql('INSERT INTO broken DEFAULT VALUES');
	$node->sql_sink('busy', timeout => '1h');
	$node->enqueue('busy', 1, headers => { run => $stall });
	my $saga = $node->run_steps([sql_step('a', timeout => '1h')], a => $stall);
	my $asleep =
	  q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()};
	wait_until('two executors are busy', sub { $node->sql($asleep) == 2 });
	$node->sql('DELETE FROM broken');
	return $saga;
}

$node->add_database('shop');
$id = occupy();
$node->use_database('postgres')->sql('CREATE DATABASE staging TEMPLATE shop');
$node->use_database('shop')
  ->ends($id, qr/^completed/, 'a database with busy executors is copied, and goes on');
is($node->effects($id), 'a', 'with the step run once');
is($node->use_database('staging')->saga_wait($id, '300ms'), 'running', 'the copy is held');

$node->add_database('doomed');
occupy();
$node->use_database('postgres')->sql('DROP DATABASE doomed');
is($node->sql(q{SELECT count(*) FROM pg_database WHERE datname = 'doomed'}), 0, 'or dropped');

$id = occupy();
$node->sql('DROP EXTENSION saga_outbox');
eventually(sub { scalar $node->workers('executor') }, 0, 'executors leave with the extension');
is($node->effects($id) . $node->handled('busy'), '', 'and their work is rolled back');
$node->sql('CREATE EXTENSION saga_outbox');
$node->ends($node->run_steps([sql_step('a')]), 'completed: a:succeeded', 'a new one runs sagas');

$node->finish;
done_testing();
