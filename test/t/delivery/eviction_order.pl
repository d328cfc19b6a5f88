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
$node->sync;
$node->sql('SELECT outbox_hold()');
$node->restart;

# Makes all that years old, and puts a young message into the next segment.
$node->sql(
	q{UPDATE saga_outbox.batches SET sequenced_at = '2005-01-01';
	  UPDATE saga_outbox.log_0 SET slot = overlay(slot::text PLACING '0100' FROM 1)::uuid;
	  SELECT outbox_enqueue('t', '2', key => 'k');
	  ALTER TABLE saga_outbox.log_1 DISABLE TRIGGER hold_on_restore;
	  WITH young AS (DELETE FROM saga_outbox.log_0 WHERE body = '2' RETURNING *)
	  INSERT INTO saga_outbox.log_1 TABLE young;
	  VACUUM FULL saga_outbox.log_0;
	  SELECT outbox_activate()});
$node->becomes(q{SELECT count(*) FROM saga_outbox.parked WHERE body = '1'}, 1, 'the backlog is evicted');

$receiver->command('up');
$node->drain('t');
is(join(' ', grep { $_ < 100 } split / /, $receiver->accepted('t')), '1 2', 'the key is in order');

$node->finish;
done_testing();
