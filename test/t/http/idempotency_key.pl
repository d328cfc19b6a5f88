# A participant that follows the IETF draft on the Idempotency-Key header answers 422 to a known key
# with another body, and 409 while the first request is still running.

use strict;
use warnings;
use experimental 'signatures';

use List::Util qw(uniq);
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');
$node->sync;

# A test that the path has had several attempts, numbered from 1, with one key and one body.
sub repeats_exactly ($path, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @requests = $receiver->requests($path);
	cmp_ok(scalar @requests, '>', 1, "$name: it is repeated");
	is(scalar(uniq map { "$_->{headers}{'idempotency-key'} $_->{body}" } @requests),
		1, "$name: with one key and one body");
	is_deeply([uniq map { $_->{headers}{'saga-attempt'} } @requests],
		[1 .. @requests], "$name: and its number in a header");
	return decode_json($requests[-1]{body});
}

sub await_another_attempt ($path)
{
	return $receiver->await_count($path, requests => $receiver->count($path, 'requests') + 2);
}

$receiver->rules({ path => '/web/charge', idempotent => 1, fault => 'hang' });
my $id = $node->run_steps([http_step('charge', timeout => '1s', max_attempts => 1e6)]);
wait_until('the participant says that it is still running, or objects',
	sub { grep { $_->{status} } $receiver->requests('web/charge') });
$receiver->recover;
$node->ends(
	$id,
	qr/^completed: (charge:unknown ){2,}charge:succeeded$/,
	'a charge that outlasts its time-out is waited for');
is($receiver->count('web/-charge', 'requests'), 0, 'and is not refunded');

# A step beside it ends between two attempts.
$receiver->rules({ path => '/web/left', status => 500 });
$id = $node->run_steps(
	[
		sql_step('first'),
		http_step('left', max_attempts => 1e6),
		signal_step('right', after => ['first']),
		http_step('last', after => [qw(left right)])
	]);
$receiver->await_count('web/left', requests => 1);
$node->call('saga_signal', $id, 'right', '7');
$node->await_history($id, qr/right:succeeded/);
await_another_attempt('web/left');
$receiver->rules;
is($node->saga_wait($id), 'completed', 'parallel steps end');
is_deeply([keys %{ repeats_exactly('web/left', 'beside another step')->{results} }],
	['first'], 'it has the results that there were at its first attempt');
is(decode_json(($receiver->requests('web/last'))[0]{body})->{results}{right},
	7, 'a later step has them all');

# A compensation starts while another action is under way, gives up, and is retried by a person.
$receiver->rules({ path => '/web/slow', fault => 'hang' }, { path => '/web/-done', status => 500 });
$id = $node->run_steps(
	[http_step('done', max_attempts => 2), http_step('slow', after => [], timeout => '1h')]);
$node->await_history($id, qr/done:succeeded/);
$receiver->await_count('web/slow', open => 1);
$node->call('saga_cancel', $id);
$receiver->await_count('web/-done', requests => 2);
$receiver->recover;
is($node->saga_wait($id), 'compensation_failed', 'a compensation gives up');
$node->call('saga_retry', $id);
is($node->saga_wait($id), 'compensated', 'and is retried');
repeats_exactly('web/-done', 'across saga_retry');

$node->http_sink('job', $receiver);
$id = $node->run_steps([reply_step('job', timeout => '100ms', max_attempts => 1e6)]);
$receiver->await_count('job', requests => 2);
$node->call('saga_reply', $id, 'job', 'action', 'true');
$node->saga_wait($id);
$node->drain('job');
my @jobs = $receiver->requests('job');
is(scalar(uniq map { $_->{body} } @jobs), 1, 'a step that publishes repeats its payload');
isnt($jobs[0]{headers}{'saga-attempt'}, $jobs[1]{headers}{'saga-attempt'}, 'and numbers attempts');

sub conflict_after ($first, %options)
{
	$receiver->rules({ path => '/web/a', status => $first, times => 1 },
		{ path => '/web/a', status => 409 });
	return $node->run_steps([http_step('a', max_attempts => 3, %options)]);
}

$node->ends(conflict_after(429), 'compensated: a:failed a:refused', 'with no doubt, 409 refuses');
$node->ends(
	conflict_after(500),
	'compensated: a:unknown a:unknown a:unknown -a:succeeded',
	'in doubt, it is retried within max_attempts');
$node->ends(
	conflict_after(500, refuse_on => [409]),
	'compensated: a:unknown a:refused -a:succeeded',
	'unless refuse_on names it');

# The unknown attempt is made older, in place of a wait.
$id = conflict_after(500, max_attempts => 1e6);
$node->await_history($id, qr/a:unknown a:unknown/);
eventually(
	sub {
		$node->sql(
			qq{UPDATE saga_outbox.saga_runs SET mailbox = mailbox ||
				jsonb_build_object('unknown 0', ((mailbox ->> 'unknown 0')::bigint - 61000000)::text)
			WHERE id = '$id' AND state = 'running'});
		$node->saga($id, 'state');
	},
	'compensated',
	'a minute after the unknown attempt');
like($node->history($id), qr/a:refused -a:succeeded$/, '409 is a refusal again');

$node->finish;
done_testing();
