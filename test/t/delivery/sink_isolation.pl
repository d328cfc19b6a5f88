# A hanging sink, an old snapshot or an open transaction delays nothing unrelated.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

$node->http_sink('hanging', $receiver, topics => '{t}', timeout => '1h');
$node->http_sink('healthy', $receiver, topics => '{t}');
$receiver->rules({ path => '/hanging', fault => 'hang' });
$node->enqueue_range('t', 1, 20_000);
is($node->outbox_wait('healthy'), 't', 'a healthy sink runs far ahead of one that hangs');
$node->enqueue('t', 0);
$receiver->await_count('healthy', accepted => 20_001);
is($receiver->count('hanging', 'accepted'), 0, 'and gets new messages while the other has none');
$node->becomes(
	q{SELECT count(*) FROM pg_stat_activity
	  WHERE backend_type = 'saga_outbox dispatcher' AND backend_xmin IS NULL AND backend_xid IS NULL},
	1, 'the dispatcher waits for the network outside any transaction');
$receiver->recover;
$node->drain('hanging');
is($receiver->count('hanging', 'requests'), 20_001, 'the slow sink catches up');

# An old snapshot stops vacuum. That slows an outbox whose messages leave dead row versions behind.
my $reader = $node->session;
my $writer = $node->session;
$reader->query_safe(
	'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM saga_outbox.messages');
$writer->query_safe(q{BEGIN; SELECT outbox_enqueue('steady', '0')});

# Rows in the table files, dead or alive, that nobody can see any more.
$node->sql('CREATE EXTENSION pgstattuple');
my $dead_rows = q{SELECT sum((pgstattuple(oid)).dead_tuple_count) FROM pg_class
	WHERE relnamespace = 'saga_outbox'::regnamespace AND relkind = 'r'};
my $before = $node->sql($dead_rows);

$node->http_sink('steady', $receiver);
for my $round (0 .. 9)
{
	$node->enqueue_range('steady', $round * 1000 + 1, $round * 1000 + 1000, 'n % 100');
	$node->drain('steady');
}
is($receiver->count('steady', 'accepted'), 10_000, 'delivery goes on under an old snapshot');
cmp_ok($node->sql($dead_rows) - $before, '<', 2000, 'and leaves no dead row per message');
is($node->sql('SELECT count(*) FROM saga_outbox.parked'), 0, 'nothing is parked');

$writer->query_safe('COMMIT');
$node->drain('steady');
is($receiver->count('steady', 'accepted'), 10_001, 'the long transaction is delivered at last');
$_->quit for $reader, $writer;

$node->finish;
done_testing();
