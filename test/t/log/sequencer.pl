# The sequencer's rules against real snapshots. test/unit/gaps.c has them against a model.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;

sub order_of
{
	my ($topic) = @_;
	return $node->sql(
		"SELECT string_agg(payload::text, ' ' ORDER BY cursor) FROM outbox_read(NULL, '{$topic}')");
}

# The younger transaction is at the snapshot's xmax, so the snapshot does not list it.
my ($older, $younger) = ($node->session, $node->session);
$older->query_safe('BEGIN; SELECT pg_current_xact_id()');
$younger->query_safe(q{BEGIN; SELECT outbox_enqueue('xmax', '2')});
$older->query_safe(q{SET LOCAL synchronous_commit = off; SELECT outbox_enqueue('xmax', '1'); COMMIT});
is(order_of('xmax'), '1', 'a commit does not wait for a lower position');
$younger->query_safe('COMMIT');
is(order_of('xmax'), '1 2', 'a gap whose owner was above xmax is filled');

$older->query_safe('BEGIN; SELECT pg_current_xact_id()');
$younger->query_safe(q{BEGIN; SELECT outbox_enqueue('any', '2')});
$node->enqueue('any', 1);
is(order_of('any'), '1', 'the gap has two possible owners');
$younger->query_safe(q{PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'; SELECT outbox_enqueue('any', '3')});
is(order_of('any'), '1 2 3', 'it is read when one of them ends, ahead of later positions');
$older->query_safe('COMMIT');

$node->sql(q{BEGIN; SELECT outbox_enqueue('void', '0'); ROLLBACK});
$node->enqueue('void', 1);
order_of('void');
$node->enqueue('void', 2);
$node->becomes(
	'SELECT lowest_open = highest + 1 AND highest = (SELECT last_value FROM saga_outbox.positions)
	 FROM saga_outbox.batches ORDER BY last_ordinal DESC LIMIT 1',
	't', 'a rolled-back position does not stay open');

# A dispatcher reports its statistics when it exits.
sub index_entries_read
{
	my $pid = $node->await_worker('dispatcher');
	$node->sql("SELECT pg_terminate_backend($pid, 60000)");
	return $node->sql(
		q{SELECT sum(idx_tup_read) FROM pg_stat_all_indexes WHERE indexrelname ~ '^log_\d_slot'});
}

my $bulk = 20_000;
my $read_before = index_entries_read();
$older->query_safe(
	"BEGIN; SELECT count(outbox_enqueue('bulk', to_jsonb(n))) FROM generate_series(1, $bulk) n");
$node->sql('SELECT saga_outbox.sync();' x 100);
my $read = index_entries_read() - $read_before;
ok($read >= $bulk && $read < 10 * $bulk,
	"100 passes do not each scan a large open transaction ($read entries read)");

# That was also a restart with a gap open.
$node->enqueue('bulk', 0);
is(order_of('bulk'), '0', 'a new dispatcher goes on past the open transaction');
index_entries_read();
$older->query_safe("COMMIT; SELECT outbox_enqueue('bulk', to_jsonb($bulk + 1))");
is( $node->sql(
		"SELECT count(*), bool_and(payload::int = place - 1)
		 FROM outbox_read(NULL, '{bulk}', 2 * $bulk) WITH ORDINALITY
			m (id, topic, key, headers, payload, enqueued_at, bytes, deliver_at, expires_at, cursor, place)"),
	($bulk + 2) . '|t',
	'gaps are rebuilt at start, and capped passes keep the order');
cmp_ok(
	$node->sql(
		"SELECT max(upper(span) - lower(span)) FROM saga_outbox.batches, unnest(positions) span"),
	'<', $bulk, 'the transaction took several passes');
$_->quit for $older, $younger;

$node->sql('ALTER SEQUENCE saga_outbox.positions CACHE 10');
my $drawn = $node->enqueue('t', 1);
is($node->sql("SELECT last_value - saga_outbox.slot_position('$drawn') FROM saga_outbox.positions"),
	0,
	'no position is cached, whatever the sequence says');
$node->sync;
$node->sql('ALTER SEQUENCE saga_outbox.positions CACHE 1 RESTART');
$node->refuses(q{SELECT outbox_enqueue('t', '1')}, 'used already', 'a sequenced position is refused');
$node->sql('SELECT outbox_hold()');
$node->restart;
$node->refuses(q{SELECT outbox_enqueue('t', '1')}, 'used already', 'also with no sequencer running');
$node->sql('SELECT outbox_activate()');
$node->enqueue('repaired', 1);
is(order_of('repaired'), '1', 'outbox_activate() repairs the sequence');

$node->finish;
done_testing();
