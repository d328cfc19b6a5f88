# Races with one right outcome: replies against deadlines, cancels against a try, inbox claims.

use strict;
use warnings;

use Outbox::Test;

use IPC::Run;

my $node = Outbox::Coordinator->launch;

# The deadline is the same for all, and the replies begin before it and go on until after it.
$node->define('race', [sql_step('a'), reply_step('q')], deadline => '1s');
$node->start_sagas(200, 'race');
$node->sql(
	q{DO $$
	DECLARE
		saga record;
	BEGIN
		FOR saga IN SELECT id, deadline + (row_number() OVER (ORDER BY deadline) - 100) * interval '1ms' AS at
			FROM saga_outbox.sagas
		LOOP
			PERFORM pg_sleep_until(saga.at), saga_reply(saga.id, 'q', 'action', true);
			COMMIT;
		END LOOP;
	END $$});
$node->becomes('SELECT count(ended_at) FROM saga_outbox.sagas',
	200, 'replies arrive at the deadline');
my $outcomes = $node->sql(
	q{SELECT DISTINCT state, (SELECT string_agg(label, ' ' ORDER BY n) FROM effects WHERE saga_id = id)
	  FROM saga_outbox.sagas});
note $outcomes;
like(
	$outcomes,
	qr/\A((completed\|a|compensated\|(a (-q )?-a)?)(\n|\z))+\z/,
	'each saga has one outcome');

$node->sql(
	q{CREATE TABLE moves (gid text, amount int);
	CREATE PROCEDURE branch(gid text, op text) LANGUAGE sql AS $$
		INSERT INTO moves SELECT gid, CASE op WHEN 'try' THEN -5 ELSE 5 END WHERE saga_barrier(gid, 'b', op)
	$$});

# Runs the first statement in a transaction, lets the others queue behind it in sessions of their own,
# and ends it. Returns all that they print.
sub race
{
	my ($first, $ending, @others) = @_;
	my $leader = $node->session;
	$leader->query_safe("BEGIN; $first");
	my $output = '';
	my @runs = map {
		IPC::Run::start(['psql', '-XAtq', '-c', $_, $node->connstr('postgres')],
			'>&', sub { $output .= shift })
	} @others;
	$node->await_blocked(scalar @others);
	$leader->query_safe($ending);
	$leader->quit;
	$_->finish for @runs;
	return $output;
}

for my $first (qw(try cancel))
{
	for my $ending (qw(COMMIT ROLLBACK))
	{
		my $gid = "$first $ending";
		is(
			race(
				"CALL branch('$gid', '$first')",
				$ending,
				map { "CALL branch('$gid', '$_')" } 'try',
				('cancel') x 8),
			'',
			"eight cancels and a late try behind a $first and its $ending: no deadlock");
		my $moves = { 'try COMMIT' => '-5 5', 'cancel COMMIT' => '' }->{$gid} // '(-5 5)?';
		like(
			$node->sql(
				"SELECT string_agg(amount::text, ' ' ORDER BY amount) FROM moves WHERE gid = '$gid'"
			),
			qr/^$moves$/,
			'and no net effect');
	}
}

my $claim = q{SELECT inbox_claim('rewards', 'm1')};
is(join('', sort split /\n/, race($claim, 'ROLLBACK', ($claim) x 3)),
	'fft', 'of the sessions that claim for one consumer, one gets true');
is($node->sql(q{SELECT inbox_claim('mailer', 'm1')}), 't', 'and so does another consumer');

my $start = q{SELECT saga_start('race', '{}', 'once')};
my $ids = race($start, 'ROLLBACK', ($start) x 3);
is(
	$ids,
	($node->sql(q{SELECT id FROM saga_outbox.sagas WHERE key = 'once'}) . "\n") x 3,
	'sessions that start one key get one saga');

# Every four starts in a row have one key, so some find it free and then meet a rival's row.
$node->define('crowd', [ { name => 'a', action => { sleep => '1h' } } ]);
$node->sql('CREATE SEQUENCE starts MINVALUE 0; CREATE TABLE started (key bigint, id uuid)');
$node->pgbench(
	'--no-vacuum --client=4 --jobs=4 --transactions=100',
	0, [qr{processed: 400/400}], [qr/^$/],
	'starts that race for a key do not fail',
	{ crowd => q{INSERT INTO started SELECT n / 4, saga_start('crowd', '{}', (n / 4)::text) FROM nextval('starts') n} });
is($node->sql('SELECT count(DISTINCT key), count(DISTINCT id) FROM started'), '100|100', 'and each key has one saga');

$node->finish;
done_testing();
