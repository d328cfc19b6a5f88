# Steps with a confirm.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->load('items.sql');
$node->http_sink('web', $receiver, topics => '{}');

my $id = $node->run_steps([ tcc_step('a'), sql_step('plain'), tcc_step('b'), signal_step('go') ]);
$node->await_step($id, 'go');
is($receiver->count('web/+a', 'requests'), 0, 'nothing is confirmed before the last action');
$receiver->rules({ path => '/web/+a', fault => 'hang' });
$node->call('saga_signal', $id, 'go');
$node->await_history($id, qr/\+b:succeeded/);
is($node->saga($id, 'state, current_step'), 'confirming|a',
	'one confirm does not wait for another');
$node->refuses("SELECT saga_cancel('$id')", qr/only go forward/, 'it cannot be cancelled now');
$receiver->await_count('web/+a', open => 1);
$node->crash;
$receiver->recover;
$node->ends($id, qr/^completed: .* \+a:succeeded/, 'the decision outlasts a crash');
my @confirms = $receiver->requests('web/+a');
is(decode_json($confirms[0]{body})->{op}, 'confirm', 'the request names its op');
is_deeply(
	[ map { $_->{headers}{'idempotency-key'} } @confirms ],
	[ ("$id-1-confirm") x 2 ],
	'and its repeat has the same key');

$receiver->rules({ path => '/web/b', status => 409 });
$node->ends(
	$node->run_steps([ tcc_step('a'), tcc_step('b') ]),
	'compensated: a:succeeded b:refused -a:succeeded',
	'a refused try cancels the others');

$node->ends(
	$node->run_steps(
		[ tcc_step('a', when => 'false'), sql_step('b', confirm => { sql => 'act' }) ]),
	'completed: a:skipped b:succeeded +b:succeeded',
	'a skipped step is not confirmed');

$receiver->rules({ path => '/web/+no', status => 409 });
my @stuck = map { $node->run_steps([ tcc_step('no', max_attempts => 2) ]) } 1 .. 2;
$node->ends($_, 'stuck: no:succeeded +no:refused +no:refused', 'a confirm that gets 409 is retried')
  for @stuck;
$node->health_reports('sagas', '2 saga.*stuck', 'and then stuck for all to see');
is($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE topic ~ 'saga_needs_person'}),
	2, 'with one alert each');
$node->refuses("SELECT saga_cancel('$stuck[0]')", qr/only go forward/, 'nobody can cancel it');
$receiver->rules;
$node->call('saga_retry', $stuck[0]);
$node->call('saga_resolve', $stuck[1], 'done by hand');
$node->ends($stuck[0], qr/^completed: .* retried \+no:succeeded$/, 'it can be retried');
$node->ends($stuck[1], qr/^completed: .* \+no:resolved$/, 'or resolved');
is($receiver->count('web/-no', 'requests'), 0, 'and no cancel was ever sent');

# On a loaded machine the deadline may come before the decision.
$receiver->rules({ path => '/web/+late', fault => 'hang' });
$node->define('timed', [ tcc_step('late') ], deadline => '1s');
wait_until(
	'a saga is confirming at its deadline',
	sub {
		$id = $node->start_saga('timed');
		$node->saga_wait($id, '1200ms') eq 'confirming';
	});
$receiver->recover;
$node->ends($id, 'completed: late:succeeded +late:succeeded', 'the deadline no longer counts');

$node->finish;
done_testing();
