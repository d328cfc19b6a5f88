# A Retry-After that one dispatcher gets holds the sink back on all of them.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['saga_outbox.dispatchers = 3']);
my $receiver = Outbox::Receiver->new;
$node->http_sink($_, $receiver, max_backoff => '1h', max_attempts => 1) for qw(orders other brief);
$node->is_assigned($_, '0 1 2', "$_ is split") for qw(orders other brief);

$receiver->rules({ path => '/orders', status => 429, headers => { 'Retry-After' => 3600 }, times => 1 });
$node->enqueue('orders', 0);
$node->sink_shows('orders', 'state', 'throttled', 'one answer throttles the sink');

# Each dispatcher has read these by the time that it has delivered the later ones.
for my $round (1, 2)
{
	$node->enqueue_range('orders', $round * 100 - 99, $round * 100, 'n');
	$node->enqueue_range('other', 1, 100, 'n');
	$node->drain('other');
	is($receiver->count('orders', 'requests'), 1, "no dispatcher sends to it: $round");
	$node->restart if $round == 1;
}

$node->sql("SELECT outbox_retry_now('orders')");
$node->drain('orders');
is($receiver->count('orders', 'accepted'), 201, 'outbox_retry_now ends the pause on all');
$node->alter_sink('orders', timeout => '1min');
$node->enqueue_range('orders', 201, 300, 'n');
$node->drain('orders');
$node->sink_shows('orders', 'state, delivered', 'active|301', 'and a later change does not bring it back');

$receiver->rules({ path => '/orders', status => 429, headers => { 'Retry-After' => 3600 }, times => 1 });
$node->enqueue('orders', 301);
$node->sink_shows('orders', 'state', 'throttled', 'the sink is throttled again');
$node->enqueue_range('orders', 302, 400, 'n');
$node->alter_sink('orders', timeout => '2min');
$node->sink_shows('orders', 'state, delivered', 'active|401', 'new options end the pause on all');

$receiver->rules({ status => 503, headers => { 'Retry-After' => 1 }, times => 1 });
$node->enqueue_range('brief', 1, 300, 'n');
$node->drain('brief');
$node->sink_shows('brief', 'state, delivered', 'active|300', 'a pause ends by itself, and spends no attempt');

$node->finish;
done_testing();
