# The promises hold with any number of HTTP threads, and while that number changes.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['saga_outbox.http_threads = 1']);
my $receiver = Outbox::Receiver->new;
$node->http_sink('orders', $receiver);
my $dispatcher = $node->sync;

sub threads { return scalar(my @tasks = glob "/proc/$dispatcher/task/*"); }

$receiver->rules({ status => 500, chance => 0.05, jitter => 3 }, { jitter => 3 });
$node->enqueue_range('orders', 0, 999, 'n % 200');
$node->drain('orders');
is(threads(), 1, 'with the setting at 1 there is no other thread');

my $next = 1000;
for my $setting (4, 2, 3, 1)
{
	$node->enqueue_range('orders', $next, $next + 1999, 'n % 200');
	$node->sync;    # so that the previous setting meets a full load
	$node->reconfigure('saga_outbox.http_threads', $setting);
	$receiver->await_count('orders', accepted => $next + 1500);
	$next += 2000;
}
$node->drain('orders');
is(threads(), 4, 'under load there are as many as were allowed');

$receiver->has_in_key_order('orders', $next - 1, 200, 'each message arrives, in the order of its key');
cmp_ok($receiver->count('orders', 'peak'), '<=', 64, 'within the concurrency of the sink');

$node->reconfigure('saga_outbox.http_threads', 4);
$receiver->rules({ path => '/hung', fault => 'hang' });
$node->http_sink('hung', $receiver);
$node->enqueue_range('hung', 1, 500);
$receiver->await_count('hung', open => 64);
$node->sql("SELECT outbox_drop_sink('hung', force => true)");
eventually(sub { $receiver->count('hung', 'open') }, 0, 'a drop ends requests on every thread');
$node->enqueue_range('orders', $next, $next + 499);
$node->drain('orders');
is($node->await_worker('dispatcher'), $dispatcher, 'and the same dispatcher goes on');

$node->finish;
done_testing();
