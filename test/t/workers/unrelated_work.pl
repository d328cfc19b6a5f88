# Slow steps, locked rows, a paused sink and too few worker slots, all at once and in a seeded
# order.  Unrelated work ends, and health names what does not.

use strict;
use warnings;

use List::Util qw(shuffle);
use Outbox::Test;

my $seed = $ENV{FUZZ_SEED} // 1;
srand $seed;
note "seed $seed";

# Besides the launcher, five slots: the busy database alone could use six.
my $node = Outbox::Coordinator->launch(
	conf => [
		'max_worker_processes = 6',
		'max_logical_replication_workers = 0',
		q{saga_outbox.backlog_alert_after = '1s'}]);
my $receiver = Outbox::Receiver->new;
my @neighbours = qw(north south);
for my $database (@neighbours)
{
	$node->add_database($database);
	$node->define('free', [sql_step('a')]);
}
$node->use_database('postgres');
$node->sql(
	q{CREATE TABLE counters AS SELECT id, 0 AS n FROM generate_series(0, 9) id;
	CREATE FUNCTION bump(int) RETURNS void LANGUAGE sql AS 'UPDATE counters SET n = n + 1 WHERE id = $1';
	INSERT INTO broken DEFAULT VALUES});
$node->http_sink($_, $receiver) for qw(web paused);
$node->sql_sink('local', timeout => '1h', max_attempts => 1);
$node->call('outbox_pause', 'paused');

my %once = (timeout => '1h', max_attempts => 1);
$node->define($_, [sql_step('a')], %once) for qw(slow locked);
$node->define('free', [sql_step('a'), http_step('b'), sql_step('c')], %once);
$node->define('unsent', [sql_step('a'), http_step('b', sink => 'paused')], %once);

my $holder = $node->session;
$holder->query_safe('BEGIN; SELECT FROM counters WHERE id = 0 FOR UPDATE');

my %started;
my $bumps = 0;
sub free_row { $bumps++; return 'SELECT bump(' . (1 + int rand 9) . ')'; }
my %actions = (
	slow => sub { $node->start_sagas(30, 'slow', a => 'SELECT pg_sleep(1.1) FROM broken'); 30 },
	locked => sub { $bumps += 3; $node->start_sagas(3, 'locked', a => 'SELECT bump(0)'); 3 },
	unsent => sub { $node->start_saga('unsent'); 1 },
	free => sub { $node->start_saga('free', a => free_row, c => free_row); 1 },
	local => sub { $node->enqueue('local', 1, headers => { run => free_row }); 1 },
	web => sub { $node->enqueue('web', 1); 1 },
	map {
		my $database = $_;
		$database => sub { $node->safe_psql($database, q{SELECT saga_start('free')}); 1 }
	} @neighbours);
for my $action (shuffle map { ($_) x (3 + int rand 3) } sort keys %actions)
{
	$started{$action} += $actions{$action}->();
}

$node->all_end('free', "completed $started{free}", 'unrelated sagas end');
$node->becomes('SELECT count(*) FROM handled', $started{local}, 'a SQL sink drains');
$node->sink_shows('web', 'pending', 0, 'and an HTTP sink');
$node->use_database($_)->all_end('free', "completed $started{$_}", "sagas end in $_") for @neighbours;
$node->use_database('postgres');

is( $node->sql(
		q{SELECT string_agg(DISTINCT name, ' ' ORDER BY name) FROM saga_outbox.sagas WHERE ended_at IS NULL}),
	'locked slow unsent',
	'all the while, three kinds of saga have not ended');
$node->health_reports('overdue_sagas', $_, "health names the $_ sagas") for qw(slow locked unsent);
$node->health_reports('sink', 'paused', 'and the paused sink');
$node->health_reports('worker_slots', 'max_worker_processes', 'and the lack of slots');

$holder->quit;
$node->sql(q{DELETE FROM broken; SELECT outbox_resume('paused')});
$node->all_end($_, "completed $started{$_}", "the $_ sagas end once they can")
  for qw(slow locked unsent);
is($node->sql('SELECT sum(n) FROM counters'), $bumps, 'each function has done its work once');
$node->becomes(
	q{SELECT count(*) FROM saga_outbox.health
	WHERE NOT ok AND check_name IN ('overdue_sagas', 'sink', 'worker_slots')}, 0, 'and health clears');

$node->finish;
done_testing();
