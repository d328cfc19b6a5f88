# A function that waits for a lock gives its executor back, and returns later as the same attempt.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->sql(
	q{CREATE TABLE counters AS SELECT id, 0 AS n FROM generate_series(1, 3) id;
	CREATE FUNCTION bump(counter int) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		UPDATE counters SET n = n + 1 WHERE id = counter;
	EXCEPTION WHEN OTHERS THEN
		INSERT INTO broken VALUES (SQLERRM);
	END $$});
$node->http_sink('web', $receiver, topics => '{}');
$node->sql_sink($_, timeout => '1h', max_attempts => 1) for qw(hot cold);
$node->define('bump', [sql_step('a')], timeout => '1h', max_attempts => 1);
$node->define('remote', [http_step('a'), http_step('b')]);

sub lock_row
{
	my $session = $node->session;
	$session->query_safe('BEGIN; SELECT FROM counters WHERE id = 1 FOR UPDATE');
	return $session;
}

my $holder = lock_row;
$node->start_sagas(12, 'bump', a => 'SELECT bump(1)');
$node->enqueue('hot', $_, headers => { run => 'SELECT bump(1)' }) for 1 .. 6;
$node->await_blocked(3);
$node->ends(
	$node->start_saga('bump', a => 'SELECT bump(2)'),
	'completed: a:succeeded',
	'a saga of the same definition goes on with another row');
$node->ends($node->start_saga('remote'), 'completed: a:succeeded b:succeeded',
	'as does an HTTP saga');
$node->enqueue('cold', 1);
eventually(sub { $node->handled('cold') }, '1', 'and another SQL sink');
$node->enqueue('hot', 7);
eventually(sub { $node->handled('hot') }, '7', 'and another message of the same sink');
$node->becomes('SELECT count(*) > 0 FROM saga_outbox.saga_runs WHERE blocked_since IS NOT NULL',
	't', 'steps have given way');

$node->define('brief', [sql_step('a')], timeout => '300ms', max_attempts => 2);
$node->define('urgent', [sql_step('a'), sql_step('b')], timeout => '1h', deadline => '2s');
$node->sql_sink('brief', timeout => '300ms', max_attempts => 1);
$node->start_sagas(8, 'brief', a => 'SELECT bump(1)');
$node->start_sagas(8, 'urgent', b => 'SELECT bump(1)');
$node->enqueue('brief', $_, headers => { run => 'SELECT bump(1)' }) for 1 .. 5;
$node->all_end('brief', 'compensated 8', 'the time-out holds');
is( $node->sql(
		q{SELECT count(*), min(l.at - s.started_at) >= '300ms'
		FROM saga_outbox.saga_log l JOIN saga_outbox.sagas s ON s.id = saga_id
		WHERE name = 'brief' AND detail ~ 'timeout'}),
	'16|t',
	'and each attempt has had its time');
$node->all_end('urgent', 'compensated 8', 'the deadline holds');
$node->sink_shows('brief', 'dead', 5, 'and the time-out of a sink');

$holder->quit;
$node->all_end('bump', 'completed 13', 'no attempt has been spent when the row is free');
$node->sink_shows('hot', 'pending, dead', '0|0', 'nor by the sink');
is($node->sql('SELECT n FROM counters WHERE id = 1'), 18, 'each has done its work once');
is($node->sql('SELECT count(*) FROM broken'), 0, 'and no exception handler has seen an error');

# These never leave the row free, and each holds it for longer than a first call would wait.
$holder = lock_row;
$node->start_sagas(6, 'bump', a => 'SELECT bump(1)');
$node->sql('CREATE TABLE finished ()');
my @rivals = map { $node->session } 1 .. 3;
$_->query_until(
	qr/go/, q{\echo go
	DO $$ BEGIN
		WHILE NOT EXISTS (TABLE finished) LOOP
			PERFORM pg_advisory_xact_lock(1), pg_sleep(0.1);
			COMMIT;
		END LOOP;
	END $$;
}) for @rivals;
$node->await_blocked(5);
$node->ends(
	$node->start_saga('bump', a => 'SELECT gate()'),
	'completed: a:succeeded',
	'a step does not starve for a lock that others keep passing on');
$node->sql('INSERT INTO finished DEFAULT VALUES');
$_->quit for @rivals, $holder;
$node->all_end('bump', 'completed 20', 'and the rest end');

# The row is prepared by a two-phase step, so only the coordinator can free it.
$node->link_to('self', $node);
$node->define('prepare', [two_phase_step('a', 'self'), signal_step('go')]);
my $id = $node->start_saga('prepare', a => 'SELECT public.bump(3)');
$node->await_step($id, 'go');
$node->start_sagas(8, 'bump', a => 'SELECT bump(3)');
$node->await_blocked(3);
$node->call('saga_signal', $id, 'go');
$node->ends($id, qr/^completed/, 'a confirm is not kept waiting by the steps that wait for it');
$node->all_end('bump', 'completed 28', 'which then end');

$node->finish;
done_testing();
