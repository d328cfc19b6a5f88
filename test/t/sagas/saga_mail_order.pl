# What has been said to a saga counts before its next step or time-out.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my @steps = (sql_step('a'), sql_step('b'), sql_step('p', pivot => 1));

sub start_blocked_in
{
	my ($step, @rest) = @_;
	my $gate = $node->close_gate;
	my $id = $node->run_steps(\@rest, $step => 'SELECT gate()');
	$node->await_blocked(1);
	return ($id, $gate);
}

my ($id, $gate) = start_blocked_in('a', @steps);
$node->call('saga_cancel', $id);
$gate->quit;
$node->ends($id, 'compensated: a:succeeded cancelled -a:succeeded', 'a cancel comes between SQL steps');

($id, $gate) = start_blocked_in('a', sql_step('a'));
$node->call('saga_cancel', $id);
$gate->quit;
eventually(sub { $node->history($id) }, 'a:succeeded cancel_ignored', 'one during the last is logged');

($id, $gate) = start_blocked_in('a', @steps);
$node->sql('SELECT outbox_hold()');
$gate->quit;
wait_until('the executors have left', sub { !$node->workers('executor') });
is($node->history($id), 'a:succeeded', 'a hold comes between SQL steps');
$node->sql('SELECT outbox_activate()');
$node->ends($id, qr/^completed/, 'and the saga goes on afterwards');

$node->define('cancelled', [ sql_step('a') ]);
$node->sql(q{SELECT count(saga_cancel(saga_start('cancelled'))) FROM generate_series(1, 500)});
$node->all_end('cancelled', 'compensated 500', 'a backlog of cancellations is not overtaken');

$node->define('hurried', [ signal_step('go', timeout => '1ms') ]);
$node->sql(q{SELECT count(saga_signal(saga_start('hurried'), 'go')) FROM generate_series(1, 500)});
$node->all_end('hurried', 'completed 500', 'nor are signals, by their time-outs');

$id = $node->run_steps([ reply_step('p', pivot => 1, timeout => '10ms', max_attempts => 1) ]);
$node->ends($id, 'stuck: p:unknown', 'a pivot with no reply is stuck');
$node->call('saga_reply', $id, 'p', 'action', 't');
$node->becomes("SELECT state FROM saga_outbox.sagas WHERE id = '$id'", 'completed', 'until one comes');

$node->finish;
done_testing();
