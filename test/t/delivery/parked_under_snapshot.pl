# While an old snapshot keeps the index entries of delivered rows, draining parked rows stays linear.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $COUNT = 10_000;
my $node = Outbox::Coordinator->launch(conf => ['autovacuum = off']);
my $receiver = Outbox::Receiver->new;
my $reader = $node->session;

$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

# A dispatcher reports its counts as it exits.
sub entries_read ()
{
	my $dispatcher = $node->sync;
	$node->terminate('dispatcher');
	$node->await_worker('dispatcher', $dispatcher);
	return $node->sql(q{SELECT sum(idx_tup_read) FROM pg_stat_all_indexes WHERE relid = 'saga_outbox.parked'::regclass});
}

my %keys = (one_key => q{'k'}, many_keys => 'n % 40', no_key => 'NULL');
for my $sink (sort keys %keys)
{
	$node->enqueue_range($sink, 1, $COUNT, $keys{$sink});
	$node->sync;
	$node->http_sink($sink, $receiver, format => 'batch');
	$node->sql("SELECT outbox_pause('$sink')");
	is($node->sql("SELECT outbox_replay('$sink', '-infinity')"), $COUNT, "$sink: all are parked");
	$node->sql("SELECT outbox_resume('$sink')");
	wait_until('all have arrived', sub { $node->sql("SELECT sum(delivered) FROM saga_outbox.progress WHERE sink_id = (saga_outbox.find_sink('$sink')).id") >= $COUNT });

	my $read = entries_read();
	cmp_ok($read / $COUNT, '<', 15, "$sink: a few index entries are read for each");
	$node->sql("SELECT outbox_drop_sink('$sink'), pg_stat_reset()");
}

my @arrived = map { $_->{body} =~ /"payload": ?(\d+)/g } $receiver->requests('one_key');
ok("@arrived" eq "@{[ 1 .. $COUNT ]}", 'in order');

# A replay puts rows below what had been the key's first.
$node->http_sink('again', $receiver, topics => '{one_key}', format => 'batch');
for my $round (1, 2)
{
	$node->sql(q{SELECT outbox_replay('again', '-infinity')});
	$node->sink_shows('again', 'pending, delivered', '0|' . $round * $COUNT, "replay $round is delivered");
}

$reader->quit;
$node->finish;
done_testing();
