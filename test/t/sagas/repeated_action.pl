# A compensation that needs the result of an action of unknown outcome first repeats that action.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $sinks = 0;
my $sink;

sub answer (@rules) { return $receiver->rules(map { +{ path => "/$sink/charge", %$_ } } @rules); }

# A sink of its own for each case, so that the receiver keeps their requests apart.
sub charge ($rules, $refund = '{$.results.a.id}', %options)
{
	$sink = 'pay' . ++$sinks;
	$node->http_sink($sink, $receiver, topics => '{}');
	answer(@$rules);
	return sql_step(
		'a',
		action => { sink => $sink, path => '/charge', max_attempts => 1, body => ['{$.results}', '{$.idempotency_key}'] },
		compensation => { sink => $sink, path => '/refund', max_attempts => 2, body => $refund },
		%options);
}

sub refunds () { return join ' ', map { $_->{body} } $receiver->requests("$sink/refund"); }

my $lost = { status => 500, times => 1 };
my $charged = { text => '{"id": 7}' };

$node->ends($node->run_steps([sql_step('z'), charge([$lost, $lost, $charged])]),
	'compensated: z:succeeded a:unknown a:unknown a:succeeded -a:succeeded -z:succeeded',
	'the action is repeated until it answers, and earlier steps wait');
is(refunds(), 7, 'the refund has its result');
my %requests = map { ("$_->{headers}{'idempotency-key'} $_->{body}" => 1) } $receiver->requests("$sink/charge");
is(scalar keys %requests, 1, 'every attempt has one key and one body');

$node->ends($node->run_steps([charge([$lost, { status => 402 }])]),
	'compensated: a:unknown a:refused', 'a refusal leaves nothing to compensate');
$node->ends($node->run_steps([charge([$lost, { status => 409, times => 1 }, $charged])]),
	'compensated: a:unknown a:unknown a:succeeded -a:succeeded', 'but a conflict is no answer');
$node->ends($node->run_steps([charge([$lost], ['{$.results.a.id?}'])]),
	'compensated: a:unknown -a:succeeded', 'an optional result is not worth a repeat');
$node->ends($node->run_steps([charge([{ status => 429 }])]),
	'compensated: a:failed', 'an action that did nothing is not repeated');

my $id = $node->run_steps([charge([{ status => 500 }])]);
$node->ends($id, 'compensation_failed: a:unknown a:unknown a:unknown', 'with no answer, a person is called');
like($node->saga($id, 'error'), qr/compensation of a: the repeated action gave no result: HTTP 500/, 'and told why');
is(refunds(), '', 'no refund has been sent');
answer($charged);
$node->call('saga_retry', $id);
$node->ends($id, qr/^compensated: .* retried a:succeeded -a:succeeded$/, 'saga_retry repeats the action again');

$id = $node->run_steps([charge([$lost, { text => '{}' }])]);
$node->ends($id, 'compensation_failed: a:unknown a:succeeded -a:failed', 'a result without the value calls a person at once');
like($node->saga($id, 'error'), qr/no value at \$\.results\.a\.id/, 'who is told the path');
is(refunds(), '', 'no refund has a hole in it');

$id = $node->run_steps([charge([$lost], '{$.results.a.id}', pivot => 1)]);
$node->saga_wait($id);
$node->call('saga_cancel', $id);
$node->ends($id, 'compensation_failed: a:unknown cancelled -a:failed', 'a pivot that a person has cancelled is not repeated');

my $step = charge([{ status => 500 }]);
$node->define('mended', [$step]);
$id = $node->start_saga('mended');
$node->saga_wait($id);
$node->define('mended', [+{ %$step, action => { %{ $step->{action} }, body => 1 } }]);
like(eval { $node->call('saga_upgrade', $id) } // $@, qr/other templates/, 'an upgrade cannot change an action that is in doubt');
$node->define('mended', [+{ %$step, compensation => { %{ $step->{compensation} }, body => 8 } }]);
$node->call($_, $id) for qw(saga_upgrade saga_retry);
$node->ends($id, qr/^compensated: .* retried -a:succeeded$/, 'but it can bring a compensation that needs no result');

done_testing();
