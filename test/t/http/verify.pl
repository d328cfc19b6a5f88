# With "verify", a message that may have arrived is asked about before it is sent again.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

sub verified_sink ($name, %options)
{
	return $node->http_sink($name, $receiver, verify => '/received/{id}', %options);
}

sub truthful ($sink) { return { method => 'GET', ledger => "/$sink" }; }

# How often the message was posted, and how often asked about.
sub traffic ($sink, $id)
{
	$node->drain($sink);
	return join ' ', scalar(grep { $_->{id} eq $id } $receiver->requests($sink)),
	  $receiver->count("received/$id", 'requests');
}

# What is enqueued before the dispatcher has started is in doubt.
$node->sync;
verified_sink('v');
is(traffic('v', $node->enqueue('v', 0)), '1 0', 'nothing is asked without a doubt');

# libcurl by itself would post again when a kept-alive connection closes.
for my $case (
	['a dropped connection', { fault => 'close' }, '1 1'],
	['a cut answer', { fault => 'truncated' }, '1 1'],
	['a 500', { status => 500 }, '1 1'],
	['a 504', { status => 504 }, '1 1'],
	['a 400', { status => 400 }, '2 0'],
	['a 503', { status => 503 }, '1 1'])
{
	my ($what, $rule, $expected) = @$case;
	$receiver->rules(truthful('v'), { %$rule, times => 1 });
	is(traffic('v', $node->enqueue('v', 1)), $expected, "posts and questions after $what");
}

verified_sink('slow', timeout => '1s');
$receiver->rules(truthful('slow'), { fault => 'hang' });
like(traffic('slow', $node->enqueue('slow', 1)), qr/^1 [1-9]/, 'and after a time-out');

for my $no ({ status => 404 }, { text => '{"received": false}' })
{
	$receiver->rules({ method => 'GET', %$no }, { status => 500, times => 1 });
	is(traffic('v', $node->enqueue('v', 2)), '2 1', 'what has not arrived is sent again');
}

my @junk = (
	{ text => '<html>Welcome</html>' },
	{ text => '{"received": null}' },
	{ text => '{"a": {"received": true}}' },
	{ text => '[true]' },
	{ status => 204 },
	{ status => 410 },
	{ status => 500, text => '{"received": false}' },
	{ text => "\xff\x00" });
$receiver->rules((map { +{ method => 'GET', times => 1, %$_ } } @junk),
	truthful('v'), { status => 500, times => 1 });
is(traffic('v', $node->enqueue('v', 3)), '1 9', 'after any other answer it is asked again');

$receiver->rules({ status => 500 });
my $dead = $node->enqueue('v', 4, max_attempts => 3);
$node->delivery_shows(
	$dead,
	'status, last_error',
	'dead|could not verify: HTTP 500',
	'unanswered questions spend attempts');
$receiver->rules(truthful('v'));
$node->sql("SELECT outbox_redrive('v', '$dead')");
is(traffic('v', $dead), '1 3', 'a redriven message is still in doubt');

verified_sink('replayed');
my $replayed = $node->enqueue('replayed', 1);
$node->drain('replayed');
$receiver->rules(truthful('replayed'));
$node->sql(q{SELECT outbox_replay('replayed', '-infinity')});
is(traffic('replayed', $replayed), '2 0', 'a replay is sent unasked');

verified_sink('crashed');
$receiver->rules({ fault => 'hang' });
$node->enqueue_range('crashed', 1, 30, 'n % 10');
$receiver->await_count('crashed', open => 10);
$node->stop('immediate');
$receiver->rules(truthful('crashed'));
$node->start;
$node->drain('crashed');
is(
	join(' ', sort { $a <=> $b } map { $_->{body} } $receiver->requests('crashed')),
	"@{[ 1 .. 30 ]}",
	'after a crash only what had not arrived is sent');
is(traffic('crashed', $node->enqueue('crashed', 31)), '1 0', 'and new messages go unasked');

verified_sink('batched', format => 'batch', batch_size => 10);
$receiver->rules(truthful('batched'), { fault => 'close', times => 1 });
$node->enqueue_range('batched', 1, 30, 'n % 2');
$node->drain('batched');
is(
	join(' ',
		sort { $a <=> $b }
		map { $_->{body} =~ /"payload": (\d+)/g } $receiver->requests('batched')),
	"@{[ 1 .. 30 ]}",
	'no message of a batch that lost its answer is sent twice');

my $secret = 'whsec_' . 'A' x 32;
my %credentials = (bearer_token => 'abc', headers => { 'X-Key' => 'k' }, secret => $secret);
verified_sink('path', %credentials);
verified_sink('whole', %credentials, verify => $receiver->url('received/{id}'));
for my $case ([path => 3], [whole => 0])
{
	my ($sink, $expected) = @$case;
	$receiver->rules(truthful($sink), { status => 500 });
	my $id = $node->enqueue($sink, 1);
	$node->drain($sink);
	my ($question) = $receiver->requests("received/$id");
	is(scalar(grep { $question->{headers}{$_} } qw(authorization x-key webhook-signature)),
		$expected, "the credentials that go with a question: $sink");
	is($receiver->verified("received/$id", $secret), 1, 'it is signed') if $expected;
}

for my $case (
	[http => { url => $receiver->url(''), verify => '/received' }, 'verify'],
	[http => { url => $receiver->url(''), verify => 'received/{id}' }, 'verify'],
	[http => { url => $receiver->url('') =~ s{//}{/}r, verify => '/{id}' }, 'url'],
	[notify => { channel => 'c', verify => '/{id}' }, 'verify'])
{
	my ($kind, $options, $culprit) = @$case;
	$node->refuses(
		'SELECT outbox_create_sink(' . $node->literals('new', $kind, $options) . ')',
		qr/option "$culprit"/,
		"a bad $culprit is refused");
}

$node->finish;
done_testing();
