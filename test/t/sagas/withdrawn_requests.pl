# A saga that turns back withdraws the requests that have not been sent, and only those.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{web}', concurrency => 4, rate_limit => 400);
$node->sync;
my @steps = (sql_step('a'), http_step('b'));

sub start_waiting ($steps, $sink = 'web')
{
	my $id = $node->run_steps($steps);
	$node->becomes(
		"SELECT count(*) FROM saga_outbox.messages m JOIN saga_outbox.deliveries d USING (id)
		 WHERE payload ->> 'saga_id' = '$id' AND sink = '$sink' AND status = 'pending'", 1,
		'a request waits');
	return $id;
}

$node->call('outbox_pause', 'web');
$node->define('hurried', [ http_step('b') ], deadline => '200ms');
$node->ends($node->start_saga('hurried'), 'compensated: deadline b:failed',
	'a deadline ends the wait for a paused sink');

my $withdrawn = 'compensated: a:succeeded cancelled b:failed -a:succeeded';
for my $pivot (undef, 1)
{
	my $id = start_waiting([ sql_step('a'), http_step('b', pivot => $pivot) ]);
	$node->call('saga_cancel', $id);
	$node->ends($id, $withdrawn, 'so does a cancellation' . ($pivot ? ', also of a pivot' : ''));
}

my $id = start_waiting(\@steps);
my $operator = $node->session;
$operator->query_safe(q{BEGIN; SELECT outbox_retry_now('web')});
$node->call('saga_cancel', $id);
$node->await_history($id, qr/cancelled/);
$operator->query_safe('ROLLBACK');
$operator->quit;
$node->ends($id, $withdrawn, 'a withdrawal waits for a transaction that is changing the sink');

sub restart_dispatcher ()
{
	my $old = $node->await_worker('dispatcher');
	$node->sql("SELECT pg_terminate_backend($old)");
	$node->await_worker('dispatcher', $old);
	return $node->sync;
}

my @undone_here = (sql_step('a'), http_step('b', compensation => { sql => 'act' }));
$id = start_waiting(\@undone_here);
restart_dispatcher() for 1, 2;
$node->call('saga_cancel', $id);
$node->ends($id, $withdrawn, 'a dispatcher tells the next what it has not sent');

my $silent = Outbox::Receiver->new;
$silent->rules({ fault => 'hang' });
$node->http_sink('silent', $silent, topics => '{}', timeout => '1h');
$id = start_waiting([ http_step('b', sink => 'silent', compensation => { sql => 'act' }) ], 'silent');
wait_until('a request has arrived', sub { $silent->count('silent/b', 'requests') });
$node->call('outbox_pause', 'silent');
restart_dispatcher() for 1, 2;
$node->call('saga_cancel', $id);
$node->ends($id, 'compensated: cancelled b:failed -b:succeeded', 'and what it has');

$id = start_waiting(\@undone_here);
$node->restart;
$node->call('saga_cancel', $id);
$node->ends(
	$id,
	'compensated: a:succeeded cancelled b:failed -b:succeeded -a:succeeded',
	'what may have been sent before the server restarted is compensated');

$node->call('outbox_resume', 'web');
$node->drain('web');
is($receiver->count('web/b', 'requests'), 0, 'none of them is sent when the sink is resumed');

my $busy = Outbox::Receiver->new;
$busy->rules({ status => 429, headers => { 'retry-after' => 3600 } });
$node->http_sink('busy', $busy, max_backoff => '1h', concurrency => 1);
$node->enqueue('busy', 1);
$node->sink_shows('busy', 'state', 'throttled', 'a sink takes nothing for an hour');
$id = start_waiting([ sql_step('a'), http_step('b', sink => 'busy') ], 'busy');
$node->call('saga_cancel', $id);
$node->ends($id, $withdrawn, 'a request that waits in memory is withdrawn too');

# Each cancellation comes while the sink is working through the requests.
$node->define('race', [ http_step('r') ]);
$node->call('outbox_pause', 'web');
$node->start_sagas(200, 'race');
$node->sink_shows('web', 'pending', 200, 'many requests wait');
$node->call('outbox_resume', 'web');
wait_until('the first is sent', sub { $receiver->count('web/r', 'requests') });
$node->sql(
	q{DO $$ DECLARE saga uuid; BEGIN
		FOR saga IN SELECT id FROM saga_outbox.sagas WHERE name = 'race' ORDER BY started_at LOOP
			BEGIN PERFORM saga_cancel(saga); EXCEPTION WHEN object_not_in_prerequisite_state THEN END;
			COMMIT;
		END LOOP;
	  END $$});
$node->becomes(q{SELECT count(*) FROM saga_outbox.sagas WHERE ended_at IS NULL}, 0, 'all end');
$node->drain('web');
is( $receiver->count('web/r', 'requests') . '|' . $receiver->count('web/-r', 'requests'),
	$node->sql(
		q{SELECT count(*), count(*) FILTER (WHERE state = 'compensated') FROM saga_outbox.sagas
		  WHERE name = 'race' AND results ? 'r'}),
	'each saga knows of its request if it was sent, and has undone it unless it completed');
is($node->sql('SELECT count(*) FROM saga_outbox.withdrawals'), 0, 'no withdrawal is left');

$node->finish;
done_testing();
