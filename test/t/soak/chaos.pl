# Concurrent producers, a failing receiver and repeated crashes. Afterwards the business table must
# agree with what was received: atomic, never lost, and ordered per key.
#
# CHAOS_SEED picks the random choices (the timing still varies) and CHAOS_ROUNDS the number of crashes.

use strict;
use warnings;

use Outbox::Test;

use IPC::Run;

my $seed = $ENV{CHAOS_SEED} // 1;
my $rounds = $ENV{CHAOS_ROUNDS} // 9;
srand $seed;

# The short retention makes the log turn over during the test, and a lazy WAL writer leaves
# asynchronous commits for a crash to take back.
my $node =
  Outbox::Node->launch(conf => ["saga_outbox.retention = '2s'", "wal_writer_delay = '10s'"]);
my $receiver = Outbox::Receiver->new;

$node->sql(
	q{
	CREATE TABLE business (
		n bigserial, id uuid, key int,
		xid xid8 DEFAULT pg_current_xact_id(),
		before_enqueue pg_snapshot DEFAULT pg_current_snapshot());
	CREATE FUNCTION produce(key int) RETURNS void LANGUAGE sql AS $$
		INSERT INTO business (id, key) VALUES (outbox_enqueue('t', to_jsonb(key), key::text), key)
	$$;
	CREATE TABLE received (sink text, rank int, id uuid, body int);});

# The healthy sink keeps up with the producers, so it would see a message that left too early.
$node->http_sink($_, $receiver, topics => '{t}') for qw(healthy patient);
$node->http_sink(
	'impatient', $receiver,
	topics => '{t}',
	max_attempts => 1,
	on_dead_letter => 'skip');

$receiver->command('seed', $seed);
$receiver->rules(
	{ path => '/healthy' },
	{ chance => 0.03, status => 500, jitter => 5 },
	{ chance => 0.02, status => 400 },
	{ chance => 0.005, fault => 'close' },
	{ chance => 0.002, status => 429, headers => { 'Retry-After' => 1 } },
	{ jitter => 3 });

sub await_commits
{
	my $count = 'SELECT count(*) FROM business';
	my $target = $node->sql($count) + 200 + int rand 600;
	return wait_until("$target rows are committed", sub { $node->sql($count) >= $target });
}

for my $round (1 .. $rounds)
{
	my $producers = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=6 --time=600 --file=test/lib/chaos.pgbench),
			'--define=may_flush=' . $round % 2,
			'--random-seed=' . ($seed * 1000 + $round),
			$node->connstr('postgres')],
		'>&',
		\my $output);

	await_commits();
	if ($round % 4 == 0)
	{
		$receiver->command('down');
		await_commits();
		$receiver->command('up');
	}
	$receiver->await_count('patient', requests => $receiver->count('patient', 'requests') + 100);

	$node->crash((qw(all postmaster dispatcher))[$round % 3]);
	$producers->finish;
	note $output;
	$node->sql((rand() < 0.5 ? 'COMMIT' : 'ROLLBACK') . " PREPARED '$_'")
	  for split /\n/, $node->sql('SELECT gid FROM pg_prepared_xacts');
}

$receiver->rules;
$node->drain($_) for qw(healthy patient);
$node->sink_shows('impatient', 'pending', 0, 'all sinks come to rest');

for my $sink (qw(healthy patient impatient))
{
	my $rank = 0;
	my @rows = map { join "\t", $sink, ++$rank, @$_ } @{ $receiver->command('accepted', "/$sink") };
	$node->sql(join "\n", 'COPY received FROM STDIN;', @rows, "\\.\n");
}
$node->sql('ANALYZE business, received');

is($node->sql('SELECT count(*) < max(n) FROM business'), 't', 'some work was rolled back');
cmp_ok(
	$receiver->count('patient', 'requests'),
	'>',
	$receiver->count('patient', 'accepted'),
	'some was retried');
cmp_ok($node->sql('SELECT count(*) FROM saga_outbox.dead_letters'), '>', 0, 'some died');

is(
	$node->sql(
		'SELECT sink, id FROM received EXCEPT SELECT s.name, b.id FROM saga_outbox.sinks s, business b'
	),
	'',
	'atomic: whatever was received was committed');
is($node->sql('SELECT id FROM received JOIN business USING (id) WHERE body <> key'),
	'', 'with its own payload');
is(
	$node->sql(
		q{SELECT s.name, b.id FROM saga_outbox.sinks s, business b
		  EXCEPT SELECT sink, id FROM received
		  EXCEPT SELECT sink, id FROM saga_outbox.dead_letters WHERE sink = 'impatient'}),
	'',
	'never lost: whatever was committed was received, or is a dead letter');

# The impatient sink gives up order, by skipping its dead letters.
$node->sql(
	q{CREATE TABLE m AS SELECT * FROM business JOIN received USING (id) WHERE sink <> 'impatient';
	  CREATE INDEX ON m (sink, key, rank, n);
	  ANALYZE m});
is(
	$node->sql(
		q{SELECT m1.id, m2.id FROM m m1 JOIN m m2 USING (sink, key)
		  WHERE m1.rank > m2.rank AND m1.n < m2.n
		    AND (m1.xid = m2.xid OR pg_visible_in_snapshot(m1.xid, m2.before_enqueue))
		  LIMIT 10}),
	'',
	'ordered: no message overtook one of its key that was committed or enqueued before it');

$node->finish;
done_testing();
