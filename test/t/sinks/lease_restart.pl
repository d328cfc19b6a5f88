# A lease lasts its time, and can be settled, whatever becomes of the dispatcher that gave it.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sink('q', 'pull', backoff => '1h');

sub leasing ($arguments = q{lease => '1h'})
{
	return "SELECT string_agg(payload::text || '#' || attempt, ' ') FROM outbox_lease('q', $arguments)";
}

sub ack (@ids) { return $node->call('outbox_ack', 'q', '{' . join(',', @ids) . '}'); }

sub restart_dispatcher ()
{
	my $old = $node->await_worker('dispatcher');
	$node->sql("SELECT pg_terminate_backend($old)");
	$node->await_worker('dispatcher', $old);
	return $node->sync;
}

my @ids = (undef, map { $node->enqueue('q', $_, key => "k$_") } 1 .. 6);
$ids[7] = $node->enqueue('q', 7, key => 'k1');
$node->sync;
is($node->sql(leasing(q{5, '1h'})), '1#1 2#1 3#1 4#1 5#1', 'five are leased');
restart_dispatcher();
is($node->sql(leasing()), '6#1', 'a new dispatcher offers only the others');
is(ack($ids[1]), 1, 'an earlier lease can be acknowledged');
$node->becomes(leasing(), '7#1', 'which frees its key');

# A dispatcher that starts in a held database takes up no sink.
$node->sql('SELECT outbox_hold()');
restart_dispatcher();
is(ack($ids[2]), 1, 'one is acknowledged with no dispatcher to see it');
is($node->call('outbox_nack', 'q', $ids[3], 'no'), 't', 'and one refused');
$node->refuses("SELECT outbox_ack('q', '{$ids[2]}')", qr/not leased/, 'each only once');
$node->sql('SELECT outbox_activate()');
$node->delivery_shows($ids[2], 'status', 'delivered', 'the acknowledgement counts');
$node->delivery_shows($ids[3], 'status, attempts', 'retrying|1', 'so does the refusal');
is($node->sql(leasing()), '', 'and the other leases last through a second restart');

# A paused sink does not offer its messages again, so the dispatcher has no request for these.
$node->call('outbox_pause', 'q');
restart_dispatcher();
is(ack(@ids[4, 5]), 2, 'two are acknowledged together while the sink is paused');
$node->sync;
$node->crash;
$node->call('outbox_resume', 'q');
$node->becomes(leasing(), '6#1 7#1', 'which a crash does not undo, though it ends the leases');
ack(@ids[6, 7]);
$node->becomes('SELECT count(*) FROM saga_outbox.receipts', 0, 'no receipt is left');

$node->enqueue('q', 8);
$node->becomes(leasing(q{lease => '1s'}), '8#1', 'a short lease');
restart_dispatcher();
$node->becomes(leasing(), '8#2', 'still ends, at the cost of an attempt');

sub segments () { return scalar(() = glob $node->data_dir . '/pg_dynshmem/mmap.*'); }

sub lease_and_drop ()
{
	$node->add_database('brief');
	$node->sink('q', 'pull');
	$node->enqueue('q', 1);
	$node->becomes(leasing(), '1#1', 'a lease is out in a database that is then dropped');
	$node->use_database('postgres')->sql('DROP DATABASE brief');
	return segments();
}

$node->append_conf('postgresql.conf', 'dynamic_shared_memory_type = mmap');
$node->restart;
$node->sync;
my $segments = lease_and_drop();
cmp_ok(lease_and_drop(), '<=', $segments, 'lease tables that nobody comes for do not pile up');

$node->finish;
done_testing();
