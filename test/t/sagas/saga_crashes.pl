# Sagas through crashes: decisions stand, SQL steps run once, and waits are kept.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["wal_writer_delay = '10s'"]);
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}', concurrency => 50);
$node->define('s', [sql_step('a'), http_step('b'), http_step('c'), sql_step('d')], timeout => '1h');

# Were "d" asked again after the crash, it would succeed.
$node->sql('INSERT INTO broken DEFAULT VALUES');
$receiver->rules({ path => '/web/-b', fault => 'hang' });
my $id = $node->start_saga('s', d => 'SELECT fail() FROM broken');
$receiver->await_count('web/-b', open => 1);
$node->crash;
$node->sql('DELETE FROM broken');
$receiver->recover;
$node->ends(
	$id,
	qr/^compensated: .* d:refused -c:succeeded .*-b:succeeded -a:succeeded$/,
	'a crash after the first compensation: the decision stands');
is($node->effects($id), 'a -a', 'SQL steps have run once');
is($receiver->count("web/$_", 'requests'), 1, "$_ is not sent again") for qw(b c -c);

$receiver->rules({ path => '/web/b', fault => 'hang', times => 1 },
	{ path => '/web/b', status => 402 });
$id = $node->start_saga('s');
$receiver->await_count('web/b', open => 1);
$node->crash('postmaster');
$node->ends(
	$id,
	qr/^compensated: .* b:refused -b:succeeded -a:succeeded$/,
	'a request that was in flight at a crash is compensated, though its repeat is refused');

$node->define('many', [sql_step('a'), http_step('x'), sql_step('d')], timeout => '1h');
$receiver->rules({ path => '/web/-x', fault => 'hang' });
$node->start_sagas(250, 'many', d => 'SELECT fail()');
for my $victim (qw(all dispatcher postmaster))
{
	$receiver->await_count('web/-x', open => 50);
	$receiver->command('release');
	$receiver->await_count('web/-x', open => 1);
	$node->crash($victim);
}
$receiver->recover;
$node->all_end(
	'many',
	'compensated 250',
	'two more crashes during the recovery of 250 sagas: all end');
is(
	$node->sql(
		q{SELECT labels, count(*) FROM (
			SELECT string_agg(label, ' ' ORDER BY n) AS labels FROM effects JOIN saga_outbox.sagas ON id = saga_id
			WHERE name = 'many' GROUP BY id) e GROUP BY 1}),
	'a -a|250',
	'with each SQL step and compensation run once');
my %undone = map { decode_json($_->{body})->{saga_id} => 1 }
  grep { $_->{status} } $receiver->requests('web/-x');
is(scalar keys %undone, 250, 'and each remote step compensated');

$id = $node->run_steps([sql_step('a'), sql_step('b')]);
$node->saga_wait($id);
my $ended = $node->saga($id, 'ended_at');
$node->crash;
is($node->saga($id, 'state, ended_at'),
	"completed|$ended", 'what saga_wait has reported is durable');

$id = $node->run_steps(
	[signal_step('go'), sql_step('nap', action => { sleep => '1s' }), sql_step('z')]);
$node->call('saga_signal', $id, 'go');
$node->crash;
$node->becomes(
	"SELECT state FROM saga_outbox.sagas WHERE id = '$id'",
	'completed',
	'a signal and a sleep survive a crash, with nobody waiting');

my $gate = $node->close_gate;
$id = $node->run_steps([sql_step('a', timeout => '1h')], a => 'SELECT gate()');
$node->await_blocked(1);
$node->terminate('dispatcher');
$gate->quit;
$node->ends($id, qr/^completed/, 'a step outlasts its dispatcher');
is($node->effects($id), 'a', 'and runs once');

$gate = $node->close_gate;
$id = $node->run_steps([sql_step('a', timeout => '1h', max_attempts => 1)], a => 'SELECT gate()');
$node->await_blocked(1);
my $executor = $node->sql(q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'});
my $dispatcher = $node->sync;
kill 'STOP', $executor;
$node->terminate('dispatcher');
wait_until('another dispatcher answers', sub { $node->sync != $dispatcher });
kill 'CONT', $executor;
$gate->quit;
$node->ends($id, qr/^completed/, 'an executor that is slow to leave is not taken for one that has crashed');

$node->finish;
done_testing();
