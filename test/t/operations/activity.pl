# pg_stat_activity tells what each worker is doing.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ['saga_outbox.max_executors = 1']);
my $receiver = Outbox::Receiver->new;

sub shows ($worker, $expected)
{
	return $node->becomes(
		"SELECT concat_ws(': ', state, query) FROM pg_stat_activity WHERE backend_type = 'saga_outbox $worker'",
		$expected, "$worker: $expected");
}

$node->http_sink('t', $receiver, timeout => '1h');
$node->drain('t');
shows(launcher => 'idle: waiting for a database to need a dispatcher');
shows(dispatcher => 'idle: waiting for messages');

$receiver->rules({ fault => 'hang' });
$node->enqueue('t', 1);
shows(dispatcher => 'idle: delivering to 1 sink(s)');
$receiver->recover;

$node->call('outbox_hold');
shows(dispatcher => 'idle: held');
$node->call('outbox_activate');

my $locker = $node->session;
$locker->query_safe('BEGIN; LOCK saga_outbox.parked');
shows(dispatcher => 'idle: waiting for a lock on the extension');
$locker->quit;

$node->sql_sink('here', timeout => '1h');
my $gate = $node->close_gate;
my $message = $node->enqueue('here', 1, headers => { run => 'SELECT gate()' });
shows(executor => "active: message $message: public.handle");
$gate->quit;
$node->drain('here');

$gate = $node->close_gate;
$node->define('order', [sql_step('pay'), sql_step('ship')], timeout => '1h');
my $saga = $node->start_saga('order', ship => 'SELECT fail()', '-pay' => 'SELECT gate()');
shows(executor => "active: saga $saga (order): compensation of step pay");
$gate->quit;
shows(executor => 'idle: waiting for work');

$node->finish;
done_testing();
