# Work in the transaction of an acknowledgement is done once, whatever restarts.

use strict;
use warnings;
use experimental 'signatures';

use IPC::Run;
use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["deadlock_timeout = '50ms'"]);
$node->load('consumer.sql');
$node->sink('q', 'pull', backoff => '1ms', max_backoff => '5ms', max_attempts => 1000);
my $sent = 0;

sub send_more ($count, $key = 'NULL')
{
	$node->enqueue_range('q', $sent + 1, $sent + $count, $key);
	return $sent += $count;
}

sub all_done_once ($name)
{
	$node->becomes(
		q{SELECT work(100) \gset
		  SELECT pending FROM saga_outbox.sinks}, 0, "$name: the sink drains");
	return is($node->sql('SELECT rows, messages FROM tally'), "$sent|$sent", "$name: once each");
}

sub restart_dispatcher ()
{
	my $old = $node->await_worker('dispatcher');
	$node->sql("SELECT pg_terminate_backend($old)");
	return $node->await_worker('dispatcher', $old);
}

my $worker = $node->session;
for my $end (qw(COMMIT ROLLBACK))
{
	send_more(5);
	is($worker->query_safe('BEGIN; SELECT work(3)'), 3, 'an acknowledgement is open');
	restart_dispatcher();
	is($node->sql('SELECT work(100)'), 0, 'a new dispatcher offers nothing meanwhile');
	$worker->query_safe($end);
	all_done_once($end);
}
$worker->quit;

# The sink is locked, so the dispatcher cannot record the acknowledgement before the crash.
send_more(5);
my $ids = $node->sql(q{SELECT array_agg(id) FROM outbox_lease('q', 3)});
my $operator = $node->session;
$operator->query_safe(q{BEGIN; SELECT outbox_pause('q')});
$node->sql(
	"BEGIN; INSERT INTO done (value) SELECT payload::int FROM saga_outbox.messages WHERE id = ANY ('$ids');
	 SELECT outbox_ack('q', '$ids'); COMMIT");
is($node->sql('SELECT count(*) FROM saga_outbox.receipts'), 1, 'one receipt stands for three');
my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=custom', "--file=$dump", 'postgres'], 'pg_dump');
$node->crash;
$operator->{run}->kill_kill;
$node->refuses("SELECT outbox_ack('q', '$ids')", qr/not leased/, 'it counts after a crash');
all_done_once('a crash');

$node->sql('CREATE DATABASE restored');
$node->command_ok(['pg_restore', '--exit-on-error', '--dbname=restored', $dump], 'pg_restore');
$node->use_database('restored')->sql('SELECT outbox_activate()');
all_done_once('a restore');
$node->use_database('postgres');

send_more(2);
$ids = $node->sql(q{SELECT array_agg(id) FROM outbox_lease('q', 2, '1h')});
$node->restart;
is($node->sql(q{SELECT count(*), max(attempt) FROM outbox_lease('q', 1)}),
	'1|1', 'a restart forgets leases, at no cost in attempts');
is($node->call('outbox_ack', 'q', $ids), 2, 'and their acknowledgement still counts');
$node->sql("INSERT INTO done (value) VALUES ($sent - 1), ($sent)");

for my $end (qw(COMMIT ROLLBACK))
{
	send_more(5);
	$node->sql(q{BEGIN; SELECT work(3); PREPARE TRANSACTION 'p'});
	$node->crash;
	is($node->sql('SELECT work(100)'), 0, 'a prepared acknowledgement outlasts a crash');
	$node->sql("$end PREPARED 'p'");
	all_done_once("$end PREPARED");
}

sub start_workers ()
{
	my @psql = ('psql', '-Xq', $node->connstr('postgres'), -c => "CALL work_carelessly($sent)");
	return map { IPC::Run::start(\@psql, '2>', \my $ignored) } 1 .. 4;
}

sub await_progress ()
{
	my $count = 'SELECT count(*) FROM done';
	my $before = $node->sql($count);
	return wait_until('more is done',
		sub { my $now = $node->sql($count); $now > $before || $now >= $sent });
}

$node->sql('TRUNCATE done');
$sent = 0;
send_more(10000, 'n % 200');
for my $victim (qw(all dispatcher))
{
	my @workers = start_workers();
	await_progress();
	$node->crash($victim);
	$_->finish for @workers;
}
my @workers = start_workers();
await_progress();
restart_dispatcher();
$node->drain('q');
$_->finish for @workers;
is($node->sql('TABLE tally'), '10000|10000|0', 'competing workers: once each, in key order');
is($node->sql('SELECT count(DISTINCT worker) > 1 FROM done'), 't', 'they shared the work');
$node->becomes('SELECT count(*) FROM saga_outbox.receipts', 0, 'no receipt is left');

$node->finish;
done_testing();
