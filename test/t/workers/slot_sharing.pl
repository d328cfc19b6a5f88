# Worker slots are shared among more databases than they can serve at once, and with strangers.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(
	conf => ['max_worker_processes = 8', 'log_min_messages = debug1']);

# At this level the postmaster logs each worker that it starts.
sub dispatchers_started
{
	return scalar(() = slurp_file($node->logfile) =~ /starting background worker process "saga_outbox dispatcher"/g);
}

$node->define('s', [sql_step('a')]);
$node->sync;
$node->becomes(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'saga_outbox'},
	2, 'the launcher and one dispatcher run');

# Its workers sleep, and so keep their slots.
$node->sql(
	q{CREATE TABLE numbers WITH (parallel_workers = 8, fillfactor = 10) AS SELECT generate_series(1, 2000) n;
	CREATE FUNCTION linger(int) RETURNS boolean PARALLEL SAFE LANGUAGE sql AS 'SELECT pg_sleep(3600) IS NULL'});
my $query = $node->session;
my $pid = $query->query_safe('SELECT pg_backend_pid()');
$query->query_until(
	qr/go/, q{\set ON_ERROR_STOP off
	SET max_parallel_workers_per_gather = 8; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
	\echo go
	SELECT count(*) FROM numbers WHERE linger(n);
});
$node->becomes(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'},
	5, 'a parallel query takes the other slots');

my $dispatcher = $node->sync;
my $id = $node->start_saga('s');
$node->health_reports('worker_slots', 'max_worker_processes', 'health says so');
$node->becomes("SELECT now() - started_at > '3s' FROM saga_outbox.sagas WHERE id = '$id'",
	't', 'a saga waits for longer than a turn');
is($node->sync, $dispatcher, 'and the dispatcher stays');
$node->sql("SELECT pg_cancel_backend($pid)");
$node->ends($id, 'completed: a:succeeded', 'the saga runs when a slot is free');
$query->quit;

my @databases = map { "db$_" } 1 .. 10;
for my $database (@databases)
{
	$node->add_database($database);
	$node->define('s', [sql_step('a'), sql_step('b')]);
}
my %sessions = map { $_ => $node->use_database($_)->session } @databases;

# The slots could all go to dispatchers, which would then take turns at finding no executor.
my $before = dispatchers_started;
my $rounds = 3;
for (1 .. $rounds)
{
	my %ids = map { $_ => $sessions{$_}->query_safe(q{SELECT saga_start('s')}) } @databases;
	is( join(' ',
			map {
				$sessions{$_}
				  ->query_safe("SELECT saga_wait('$ids{$_}', '${PostgreSQL::Test::Utils::timeout_default}s')")
			} @databases),
		join(' ', ('completed') x @databases),
		'a saga ends in each of ten databases');
}
cmp_ok(dispatchers_started() - $before, '<=', 3 * $rounds * @databases, 'with few turns in vain');
$_->quit for values %sessions;

$node->finish;
done_testing();
