# An old snapshot keeps the queue entries of ended sagas.  They are not read again and again.

use strict;
use warnings;

use Outbox::Test;

my $count = 10_000;
my $node = Outbox::Coordinator->launch(conf => ['autovacuum = off']);
$node->sql(q{CREATE FUNCTION nothing(jsonb) RETURNS void LANGUAGE sql AS ''});
my $step = sql_step('a', action => { sql => 'nothing' });
$node->define('s', [$step], deadline => '1 day');
$node->define('nap', [sql_step('a', action => { sleep => '1ms' }, compensation => undef)]);

my $holder = $node->session;
$holder->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()');
$node->sql(q{BEGIN; SELECT saga_start('s'); PREPARE TRANSACTION 'late'});
$node->start_sagas($count, 's');
$node->all_end('s', "completed $count", 'sagas end while a snapshot is held');

# Returns the index entries read in each second since the last call, once workers have reported.
my ($read, $at);

sub read_per_second
{
	my @before = ($read, $at);

	# An idle executor may not report all that it has read until it ends.
	$node->sql(
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'saga_outbox executor'});
	$node->await_housekeeping;
	($read, $at) = split /\|/, $node->sql(
		q{SELECT sum(idx_tup_read), extract(epoch FROM now()) FROM pg_stat_all_indexes
		WHERE indexrelname IN ('saga_runs_due', 'saga_runs_steps', 'saga_mail_due')});
	return defined $before[0] ? ($read - $before[0]) / ($at - $before[1]) : 0;
}

read_per_second;
cmp_ok($read, '<', 10 * $count, 'each has cost a few index entries');
read_per_second;
cmp_ok(read_per_second, '<', $count / 3, 'idle workers do not read them all');

my $before = $read;
my $began = $at;
for my $name (qw(s nap) x 10)
{
	$node->saga_wait($node->start_saga($name)) eq 'completed' or die "$name did not end";
}
$node->terminate('executor');
$node->ends($node->start_saga('s'), 'completed: a:succeeded', 'a new executor starts');
read_per_second;
cmp_ok($read - $before - 1200 * ($at - $began), '<', $count / 2, 'nor does new work, or a new executor');

$node->sql(q{COMMIT PREPARED 'late'});
$node->all_end('s', 'completed ' . ($count + 12), 'a saga that commits late, behind them all, is found');
$holder->quit;

$node->finish;
done_testing();
