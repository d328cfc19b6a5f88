# A broken answer costs one attempt, in bounded time and memory.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

my %rules = (
	(map { $_ => { fault => $_ } } qw(garbage truncated close trickle hang)),
	endless => { fault => 'endless', status => 500 },
	oversized => { size => 2_000_000, status => 500 },
	binary_body => { status => 500, headers => { 'X-Reason' => "\xff\xfe" }, size => 100_000 });

for my $sink (sort keys %rules)
{
	# Only the slow answers may need the time-out to end them.
	my $timeout = $sink =~ /trickle|hang/ ? '1s' : '1h';
	$node->http_sink($sink, $receiver, timeout => $timeout, backoff => '1h', max_backoff => '1h');
}

# All start together, so none finds an idle connection, on which libcurl would retry by itself.
$node->sql('SELECT outbox_hold()');
$receiver->rules(map { +{ %{ $rules{$_} }, path => "/$_" } } keys %rules);
my %ids = map { $_ => $node->enqueue($_, 1) } keys %rules;
my $memory_before = $node->dispatcher_memory;
$node->sql('SELECT outbox_activate()');

for my $sink (sort keys %rules)
{
	$node->delivery_shows(
		$ids{$sink}, 'status, attempts, length(last_error) BETWEEN 1 AND 2000',
		'retrying|1|t', "$sink: one failed attempt, with a short reason");
	eventually(sub { $receiver->count($sink, 'open') }, 0, "$sink: the request is given up");
}
cmp_ok($node->dispatcher_memory - $memory_before, '<', 90_000, 'the dispatcher kept none of it');

$receiver->rules({ size => 500_000 });
$node->sql('SELECT outbox_retry_now(name) FROM saga_outbox.sinks');
is($node->sql('SELECT outbox_wait()'), 't', 'all are delivered once the answers are sound');

$node->finish;
done_testing();
