# What the answers to a remote step mean, and what happens without one.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;

# A sink of its own for each case, so that the receiver keeps their requests apart.
my $sinks = 0;

sub run_against
{
	my ($rules, %options) = @_;
	my $sink = 'web' . ++$sinks;
	$node->http_sink($sink, $receiver, topics => '{}');
	$receiver->rules(map { +{ path => "/$sink/a", %$_ } } @$rules);
	return $node->run_steps([http_step('a', sink => $sink, max_attempts => 2, %options)]);
}

my $refused = 'compensated: a:refused';
my $failed = 'compensated: a:failed a:failed';
my $unknown = 'compensated: a:unknown a:unknown -a:succeeded';
my %statuses =
  ($refused => [400, 402, 409, 422], $failed => [307, 404, 429, 501],
	$unknown => [302, 303, 406, 408, 499, 500, 503, 504]);
for my $expected (sort keys %statuses)
{
	$node->ends(run_against([{ status => $_ }]), $expected, "status $_")
	  for @{ $statuses{$expected} };
}
$node->ends(run_against([{ status => 404 }], refuse_on => [404]), $refused, 'refuse_on');
$node->ends(run_against([{ status => 409 }], retry_on => [409]), $failed, 'retry_on');
$node->ends(
	run_against(
		[{ fault => 'hang' }],
		timeout => '300ms',
		compensation => { sql => 'act', timeout => '1min' }),
	$unknown,
	'a time-out');
$node->ends(run_against([{ fault => $_ }]), $unknown, "fault: $_") for qw(close garbage truncated);
$node->ends(
	run_against([{ status => 500, times => 1 }, { status => 402 }]),
	'compensated: a:unknown a:refused -a:succeeded',
	'a refusal does not clear an unknown outcome');

$node->ends(
	run_against([{ fault => 'truncated', times => 1 }]),
	'completed: a:unknown a:succeeded',
	'a lost answer is retried');
my @requests = $receiver->requests("web$sinks/a");
is(join(' ', map { $_->{headers}{'saga-attempt'} } @requests), '1 2', 'as a new attempt');
is(
	$requests[1]{headers}{'idempotency-key'},
	$requests[0]{headers}{'idempotency-key'} // 'missing',
	'with the same idempotency key');

# On a connection that has been used before, libcurl repeats a request by itself.
$node->http_sink('web', $receiver, topics => '{}');
$receiver->rules({ path => '/web/b', fault => 'close', times => 1 },
	{ path => '/web/b', status => 402 });
$node->ends(
	$node->run_steps([http_step('a'), http_step('b')]),
	qr/^compensated: .* b:refused -b:succeeded -a:succeeded$/,
	'a refusal after a kept connection closed is compensated');

my @bodies = (
	['empty', { status => 204 }, q{r = 'null'}],
	['a JSON scalar', { text => '42' }, q{r = '42'}],
	['not JSON', { text => '[1, OK' }, q{r #>> '{}' = '[1, OK'}],
	['UTF-8', { text => qq{"\xc3\xa9"} }, q{r = '"\u00e9"'}],
	['invalid UTF-8', { text => qq{"ab\xff\xfecd"} }, q{r = '"ab\ufffd\ufffdcd"'}],
	['a zero byte', { text => "ab\0cd" }, q{r = 'null'}],
	['an escaped zero', { text => '{"a": "\u0000"}' }, q{r = '{"a": "\ufffd"}'}],
	['half a surrogate pair', { text => '"\ud800"' }, q{r = '"\ufffd"'}],
	['a number out of range', { text => '1e999999' }, q{r = '"1e999999"'}],
	['nested too deeply', { text => '[' x 200_000 . ']' x 200_000 }, q{jsonb_typeof(r) = 'string'}],
	['large', { size => 1_000_000 }, q{length(r #>> '{}') = 1000000}]);
$node->define('odd', [http_step('a', max_attempts => 2), sql_step('b')]);
for my $case (@bodies)
{
	my ($what, $rule, $check) = @$case;
	$receiver->rules($rule);
	my $id = $node->start_saga('odd');
	$node->ends($id, 'completed: a:succeeded b:succeeded', "$what: the body is accepted");
	is($node->saga($id, "(SELECT $check FROM jsonb_extract_path(results, 'a') r)"),
		't', "$what: it is the result");
}
$node->ends(run_against([{ status => 409, text => "no\xff\0" }]),
	$refused, 'a refusal with such a body');
$node->ends(run_against([$_]), $unknown, 'a body over the limit is an unknown outcome')
  for { size => 2_000_000 }
, { fault => 'endless' };
is($node->sql('SELECT count(*) FROM saga_outbox.dead_letters'), 0, 'steps leave no dead letters');

$node->finish;
done_testing();
