# Slow functions take neither every executor nor the coordinator's time.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;

# It is slow without waiting for a lock, for as long as the table "broken" names it.
$node->sql(
	q{CREATE FUNCTION linger(name text) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM broken WHERE what = name) LOOP
			PERFORM pg_sleep(0.05);
		END LOOP;
	END $$;
	INSERT INTO broken VALUES ('slow'), ('other'), ('sink')});
$node->http_sink('web', $receiver, topics => '{}');
$node->define($_, [sql_step('a')], timeout => '1h') for qw(slow other quick);
$node->define('remote',
	[http_step('a'), sql_step('nap', action => { sleep => '50ms' }, compensation => undef), signal_step('go')]);
$node->define('urgent', [sql_step('a')], deadline => '100ms');
$node->sql_sink($_, timeout => '1h', concurrency => 1024) for qw(sink quick);

sub lingering
{
	my ($count, $name) = @_;
	return $node->becomes(
		q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'},
		$count, $name);
}

sub entries_read
{
	return $node->sql(
		q{SELECT sum(idx_tup_read) FROM pg_stat_all_indexes
		WHERE indexrelname IN ('saga_runs_due', 'saga_runs_steps')});
}

$node->start_sagas(5000, 'slow', a => q{SELECT linger('slow')});
lingering(3, 'one definition takes all places but one');
my $before = entries_read;
$node->ends($node->start_saga('quick'), 'completed: a:succeeded', 'another saga runs') for 1 .. 5;
$node->enqueue('quick', 1);
eventually(sub { $node->handled('quick') }, '1', 'and a SQL sink');
cmp_ok(entries_read() - $before, '<', 2500, 'without a walk past the sagas that wait');

$node->start_sagas(3, 'other', a => q{SELECT linger('other')});
lingering(4, 'a second definition takes the last place');
my $id = $node->start_saga('remote');
$node->await_step($id, 'go');
$node->call('saga_signal', $id, 'go');
$node->ends(
	$id,
	'completed: a:succeeded nap:succeeded go:succeeded',
	'remote steps, timers and signals need no place');
$node->ends($node->start_saga('urgent'), 'compensated: deadline',
	'nor does the deadline of a saga that waits for one');

$node->sql(q{DELETE FROM broken WHERE what <> 'sink'});
$node->all_end('slow', 'completed 5000', 'the slow sagas end');
$node->all_end('other', 'completed 3', 'all of them');

$node->sql(sprintf q{SELECT outbox_enqueue('sink', to_jsonb(n), headers => %s) FROM generate_series(1, 1100) n},
	$node->literals({ run => q{SELECT linger('sink')} }));
lingering(3, 'one sink takes all places but one');
$node->ends($node->start_saga('quick'), 'completed: a:succeeded', 'and a saga runs');
$node->enqueue('quick', 2);
eventually(sub { $node->handled('quick') }, '1 2', 'as does another sink, whatever the backlog');
$node->sql('DELETE FROM broken');
$node->drain('sink');

$node->finish;
done_testing();
