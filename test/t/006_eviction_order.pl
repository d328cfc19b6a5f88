# Retention parks a stalled sink's backlog up to some point. What lies beyond must not overtake it.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver);
$receiver->command('down');

# More than the window holds, and the last expired row is of a topic that the sink passes over.
$node->enqueue_range('t', 100, 2600, q{'filler'});
$node->enqueue('t', 1, key => 'k');
$node->sink_shows('t', 'state', 'down', 'the sink is down');
$node->enqueue('other', 0);
$node->sql('SELECT saga_outbox.sync()');
$node->sql(q{SELECT outbox_hold(); UPDATE saga_outbox.batches SET sequenced_at = now() - interval '1 day'});
$node->enqueue('t', 2, key => 'k');

# The second message goes into a segment of its own, and its batch is young.
$node->sql(
	q{ALTER TABLE saga_outbox.log_1 DISABLE TRIGGER hold_on_restore;
	  WITH moved AS (DELETE FROM saga_outbox.log_0 WHERE key = 'k' AND body = '2' RETURNING *)
	  INSERT INTO saga_outbox.log_1 TABLE moved});
$node->reconfigure('saga_outbox.retention', '1s');
$node->restart;
$node->becomes(q{SELECT now() > max(enqueued_at) + '1s' FROM saga_outbox.log}, 't', 'the backlog is old');
$node->sql('SELECT outbox_activate()');
$node->becomes('SELECT count(*) FROM saga_outbox.log_0', 0, 'its segment is truncated');

$receiver->command('up');
$node->drain('t');
is(join(' ', grep { $_ < 100 } split / /, $receiver->accepted('t')), '1 2', 'the key is in order');

$node->finish;
done_testing();
