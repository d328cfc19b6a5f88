# Steps that wait: signals, replies and sleeps, with time-outs, deadlines and cancellation.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;

$node->define('signals', [signal_step('one'), signal_step('two')]);
my $id = $node->start_saga('signals');
$node->await_step($id, 'one');
$node->call('saga_signal', $id, 'two', $_) for '"early"', '"again"';
$node->sql("BEGIN; SELECT saga_signal('$id', 'one', '0'); ROLLBACK");
is($node->saga_wait($id, '100ms'), 'running', 'saga_wait gives the state at its time-out');
$node->call('saga_signal', $id, 'one', $_) for 1, 2;
$node->ends($id, 'completed: one:succeeded two:succeeded', 'signals may be early or repeated');
$node->call('saga_signal', $id, 'one', 3);
is($node->saga($id, 'results'), '{"one": 1, "two": "early"}', 'or late: the first stands');

$id = $node->sql(
	q{SELECT s FROM saga_start('signals') s, saga_signal(s, 'one') a, saga_signal(s, 'two') b});
$node->ends($id, qr/^completed/, 'a saga can be signalled in the transaction that starts it');
$node->ends(
	$node->run_steps([sql_step('a'), signal_step('never', timeout => '100ms')]),
	qr/^compensated: a:succeeded never:\w+ -a:succeeded$/,
	'a wait for a signal times out once');

sub published
{
	my ($saga) = @_;
	return $node->sql(
		"SELECT string_agg(concat_ws(':', topic, payload ->> 'op', headers ->> 'saga-attempt'), ' ' ORDER BY enqueued_at)
		 FROM saga_outbox.messages WHERE starts_with(key, '$saga')");
}

$id = $node->run_steps([sql_step('a', action => { publish => 'news' })]);
$node->ends($id, 'completed: a:succeeded', 'a plain publish does not wait');
is(published($id), 'news:action:1', "its message has the saga's id as its key");

$node->define('ask', [signal_step('go'), reply_step('q'), sql_step('z')], timeout => '1h');

$id = $node->start_saga('ask');
$node->call('saga_signal', $id, 'go');
wait_until('the question is published', sub { published($id) });
$node->call('saga_reply', $id, 'q', 'action', @$_) for ['t', 1], ['f', 2];
$node->ends($id, 'completed: go:succeeded q:succeeded z:succeeded', 'a reply ends the wait');
$node->call('saga_reply', $id, 'q', 'action', 'f', 3);
is($node->saga($id, q{state, results -> 'q'}), 'completed|1', 'the first one stands');

$id = $node->start_saga('ask');
$node->call('saga_reply', $id, 'q', 'action', 'f');
$node->call('saga_signal', $id, 'go');
$node->ends($id, 'compensated: go:succeeded q:refused', 'a reply may be early, and may refuse');

$id = $node->run_steps(
	[
		reply_step(
			'q',
			timeout => '100ms',
			max_attempts => 2,
			compensation => { sql => 'act', timeout => '1min' })]);
$node->ends($id, 'compensated: q:unknown q:unknown -q:succeeded', 'no reply is an unknown outcome');
is(published($id), 'q:action:1 q:action:2', 'each attempt publishes');

$id = $node->run_steps([sql_step('a', compensation => reply_step('undo')->{action}), sql_step('b')],
	b => 'SELECT fail()');
eventually(sub { published($id) }, 'undo:compensation:1', 'a compensation can ask too');
$node->call('saga_reply', $id, 'a', 'compensation', 'f');
eventually(
	sub { published($id) },
	'undo:compensation:1 undo:compensation:2',
	'again if it is refused');
$node->call('saga_reply', $id, 'a', 'compensation', 't');
$node->ends($id, qr/^compensated: .* -a:succeeded$/, 'until it is done');

$id = $node->run_steps([sql_step('nap', action => { sleep => '300ms' }, timeout => '10ms')]);
$node->ends($id, 'completed: nap:succeeded', 'a sleep ends, and is not timed out');
is($node->saga($id, q{ended_at - started_at >= '300ms'}), 't', 'not early');

my %waits = (
	sleep => sql_step('w', action => { sleep => '1 day' }),
	signal => signal_step('w'),
	reply => reply_step('w', timeout => '1h'));
for my $kind (qw(sleep signal reply))
{
	$id = $node->run_steps([sql_step('a'), $waits{$kind}]);
	$node->await_step($id, 'w');
	$node->call('saga_cancel', $id, $_) for 'changed my mind', 'twice';
	$node->await_history($id, qr/cancelled/);
	$node->call('saga_reply', $id, 'w', 'action', 't') if $kind eq 'reply';
	$node->ends(
		$id,
		qr/^compensated: a:succeeded cancelled .*-a:succeeded$/,
		"a $kind is cancelled");
	like($node->saga($id, 'error'), qr/changed my mind/, 'with the first reason');
}
is($node->effects($id), 'a -w -a', 'a question is waited for, and compensated');

$node->define('late', [signal_step('never')], deadline => '200ms');
$id = $node->start_saga('late');
$node->ends($id, qr/^compensated: deadline/, 'a deadline ends a wait');
is($node->saga($id, q{deadline - started_at, ended_at >= deadline}),
	'00:00:00.2|t', 'when it is due');

$node->finish;
done_testing();
