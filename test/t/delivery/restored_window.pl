# A message that was taken up again after a restart does not pin the log for a paused sink.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ["saga_outbox.retention = '100ms'"]);
my $receiver = Outbox::Receiver->new;
$node->http_sink('orders', $receiver, timeout => '1h');
$receiver->rules({ key => 'slow', fault => 'hang' });
$node->enqueue('orders', 1, key => 'slow');
$receiver->await_count('orders', open => 1);
wait_until('the log has moved on to another segment',
	sub { $node->enqueue('other', 0) && $node->sql('SELECT count(*) FROM saga_outbox.log_1') });
$node->sync;    # or the next batch could begin in the first segment
$node->enqueue('orders', 2, key => 'quick');
$node->sink_shows('orders', 'delivered', 1, 'progress has passed a message in flight');
$node->sql("SELECT outbox_pause('orders')");

# So the log expires only up to a point before the saved progress.
$node->sql(
	q{UPDATE saga_outbox.batches SET sequenced_at = now() + '1 day'
	  WHERE last_ordinal >= (SELECT ordinal FROM saga_outbox.progress)});
$node->restart;
$node->becomes('SELECT count(*) FROM saga_outbox.log_0', 0, 'its segment is truncated');

$receiver->recover;
$node->sql("SELECT outbox_resume('orders')");
$receiver->await_count('orders', requests => 3);
is($node->outbox_wait('orders'), 't', 'and it is sent from its parked copy');

$node->finish;
done_testing();
