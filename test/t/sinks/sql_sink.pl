# The SQL sink: order, failures, time-outs and the operator's functions.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;

$node->sql_sink('t', max_attempts => 2);
my $id = $node->enqueue('t', 1, key => 'k', headers => { colour => 'red' });
$node->drain('t');
is(
	$node->sql(
		"SELECT envelope - 'enqueued_at' = to_jsonb(e), (envelope ->> 'enqueued_at')::timestamptz = m.enqueued_at
		 FROM handled, saga_outbox.messages m, LATERAL (SELECT m.id, m.topic, m.key, m.headers, m.payload) e
		 WHERE m.id = '$id'"),
	't|t',
	'the function gets the envelope');

$node->sql('INSERT INTO broken DEFAULT VALUES');
$id = $node->enqueue('t', 2, key => 'k', headers => { run => 'SELECT fail() FROM broken' });
$node->enqueue('t', 3, key => 'k');
$node->enqueue('t', 4, key => 'other');
$node->delivery_shows($id, q{status, attempts, last_error ~ 'failed on purpose'},
	'dead|2|t', 'errors make a dead letter');
eventually(sub { $node->handled('t') },
	'1 4', 'their work is rolled back, and only their key waits');
$node->sql('DELETE FROM broken');
$node->call('outbox_redrive', 't', $id);
$node->drain('t');
is($node->handled('t'), '1 4 2 3', 'a redrive runs it once, and then the rest of its key');

for my $round (1, 2)
{
	$node->sql('TRUNCATE handled');
	$node->call('outbox_replay', 't', '-infinity');
	$node->drain('t');
	is(join(' ', sort split / /, $node->handled('t')),
		'1 2 3 4', "replay $round runs each once more");
}

$node->sql_sink('picky', max_attempts => 1);
$node->sql(
	q{SELECT outbox_enqueue('picky', to_jsonb(n), headers => '{"run": "SELECT 1 / 0"}')
	  FROM generate_series(1, 20) n});
$node->sink_shows('picky', 'state, dead', 'active|20', 'many data errors are not an outage');

$node->sql_sink('flaky', max_attempts => 1000);
$node->sql(
	q{CREATE SEQUENCE calls;
	  SELECT outbox_enqueue('flaky', to_jsonb(n), key => (n % 10)::text,
		headers => '{"run": "SELECT fail() WHERE nextval(''calls'') % 7 = 0"}')
	  FROM generate_series(1, 300) n});
$node->drain('flaky');
is(
	$node->sql(
		q{SELECT count(*), count(*) FILTER (WHERE step <> 10), nextval('calls') > 330
		  FROM (SELECT value - lag(value) OVER (PARTITION BY key ORDER BY n) AS step
			FROM handled WHERE topic = 'flaky') h}),
	'300|0|t',
	'keys stay in order through retries');

$node->sql_sink('batched', batch_size => 5, max_attempts => 1);
$node->sql(
	q{SELECT outbox_enqueue('batched', to_jsonb(n), headers => jsonb_build_object('run',
		CASE n WHEN 50 THEN 'SELECT 1 / 0' WHEN 150 THEN 'SELECT pg_terminate_backend(pg_backend_pid())'
		ELSE 'SELECT' END))
	  FROM generate_series(1, 200) n});
$node->sink_shows('batched', 'pending, dead', '0|2', 'in a batch only the messages at fault are charged');
is(
	$node->sql(
		q{SELECT sum(count), max(count) BETWEEN 2 AND 5
		  FROM (SELECT count(*) FROM handled WHERE topic = 'batched' GROUP BY xmin::text) t}),
	'198|t',
	'the others take effect once, in shared transactions');

$node->sql_sink('hasty', timeout => '200ms', max_attempts => 1);
my %endless = (
	'a sleep' => 'SELECT pg_sleep(3600)',
	'a loop that catches errors' =>
	  'DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(1); EXCEPTION WHEN OTHERS THEN END; END LOOP; END $$'
);
for my $what (sort keys %endless)
{
	$id = $node->enqueue('hasty', 1, headers => { run => $endless{$what} });
	$node->delivery_shows($id, q{status, last_error ~* 'time'}, 'dead|t', "$what is timed out");
}
is($node->handled('hasty'), '', 'and rolled back');

my $gate = $node->close_gate;
$node->sql_sink('slow', timeout => '1h');
$node->sql(q{BEGIN; SELECT outbox_enqueue('slow', '0') FROM generate_series(1, 10); ROLLBACK});
$node->sql(
	q{SELECT outbox_enqueue('slow', to_jsonb(n), headers => '{"run": "SELECT gate()"}')
	  FROM generate_series(1, 50) n});
$node->await_blocked(2);
$node->enqueue('t', 5);
is($node->outbox_wait('t'), 't', 'a blocked sink does not hold up another');
$node->ends($node->run_steps([sql_step('a')]), 'completed: a:succeeded', 'nor a saga');

# This drops the rows that were rolled back, so each waiting job's address now has another message.
$node->sql("VACUUM FULL saga_outbox.log_$_") for 0 .. 7;
$gate->quit;
$node->drain('slow');
is($node->sql(q{SELECT count(*), count(DISTINCT value) FROM handled WHERE topic = 'slow'}),
	'50|50', 'and then catches up, although its messages have moved');

sub enqueue_gated ($topic)
{
	return $node->sql(
		qq{SELECT outbox_enqueue('$topic', to_jsonb(n), headers => '{"run": "SELECT gate()"}')
		   FROM generate_series(1, 600) n});
}

# Once this is delivered, the dispatcher has acted on all that came before.
$node->sql_sink('beside');
sub pass_beside () { $node->enqueue('beside', 0); return $node->outbox_wait('beside'); }

# A paused sink finishes only what it has in flight.
for ([ 5, 64 ], [ 20, 120 ], [ 100, 512 ])
{
	my ($batch_size, $concurrency) = @$_;
	my $sink = "by_$batch_size";
	$gate = $node->close_gate;
	$node->sql_sink($sink, batch_size => $batch_size, timeout => '1h');
	enqueue_gated($sink);
	pass_beside();
	$node->call('outbox_pause', $sink);
	pass_beside();
	$gate->quit;
	$node->sink_shows($sink, 'delivered', $concurrency, "batch_size $batch_size has $concurrency messages in flight");
}

# If each took half of what is left of the job queue, these would fill it.
$gate = $node->close_gate;
$node->sql_sink("crowd_$_", topics => '{crowd}', batch_size => 100, timeout => '1h') for 1 .. 16;
enqueue_gated('crowd');
$node->await_blocked(2);
is(pass_beside(), 't', 'many blocked sinks with large batches do not hold up another');
$node->sql("SELECT outbox_drop_sink('crowd_' || n, force => true) FROM generate_series(1, 16) n");
$gate->quit;

$node->sql('ALTER FUNCTION handle RENAME TO away');
$node->alter_sink('t', max_attempts => 1000);
$node->enqueue('t', 6);
$node->sink_shows('t', q{last_error ~ 'handle'}, 't', 'a missing function is named');
$node->sql('ALTER FUNCTION away RENAME TO handle');
$node->drain('t');
like($node->handled('t'), qr/ 5 6$/, 'and used when it is back');

$node->finish;
done_testing();
