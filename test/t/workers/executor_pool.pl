# Executors come and go: more owners than executors, too few worker slots, and idleness.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(
	conf => ['saga_outbox.max_executors = 2', 'max_logical_replication_workers = 0']);
my @owners = map { "owner$_" } 1 .. 4;
for my $owner (@owners)
{
	$node->add_admin($owner);
	$node->sql(
		qq{SET ROLE $owner;
		SELECT saga_define('$owner', '[{"name": "a", "action": {"sql": "act"}}]');
		SELECT outbox_create_sink('$owner', 'sql', '{"function": "handle"}', '{t}')});
}
is(scalar $node->workers('executor'), 0, 'no executor runs without work');

# Each of these sagas starts the next, so two owners always have work.
$node->sql('INSERT INTO broken DEFAULT VALUES');
$node->start_sagas(3, $_,
	a => "SELECT saga_start('$_', \$1 -> 'input'), pg_sleep(0.01) FROM broken")
  for @owners[0, 1];
wait_until('both have an executor', sub { $node->workers('executor') >= 2 });
$node->start_sagas(20, $_) for @owners[2, 3];
$node->enqueue_range('t', 1, 20);
$node->all_end($_, 'completed 20', "$_ gets a turn while others stay busy") for @owners[2, 3];
$node->becomes('SELECT count(*), count(DISTINCT who) FROM handled', '80|4', 'so does every sink');
$node->sql('DELETE FROM broken');
is($node->sql('SELECT bool_and(who = name) FROM effects JOIN saga_outbox.sagas ON id = saga_id'),
	't', 'each step ran as its own owner');
cmp_ok(scalar $node->workers('executor'), '<=', 3, 'within max_executors, and one for the coordinator');

sub restart_with_slots
{
	my ($slots) = @_;
	$node->append_conf('postgresql.conf', "max_worker_processes = $slots");
	return $node->restart;
}

# The launcher and the dispatcher take two.
restart_with_slots(2);
my @ids = map { $node->start_saga($_) } @owners[2, 3];
$node->health_reports('worker_slots', 'max_worker_processes',
	'no slot for an executor: health says so');
is($node->saga($ids[0], 'state'), 'running', 'and sagas wait');
restart_with_slots(3);
$node->ends($_, 'completed: a:succeeded', 'one slot serves several owners') for @ids;

$node->sql('ALTER ROLE owner3 NOLOGIN');
restart_with_slots(8);
my $id = $node->start_saga('owner3');
$node->health_reports('owners', 'owner3', 'health names an owner that cannot connect');
$node->ends($node->start_saga('owner4'), 'completed: a:succeeded', 'others go on');
$node->sql('ALTER ROLE owner3 LOGIN');
$node->ends($id, 'completed: a:succeeded', 'and it has spent no attempt when it can');

eventually(sub { scalar $node->workers('executor') }, 0, 'idle executors leave');
$node->ends($node->start_saga('owner4'), 'completed: a:succeeded', 'and come back for work');

$node->finish;
done_testing();
