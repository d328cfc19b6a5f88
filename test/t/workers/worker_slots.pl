# Too few background worker slots: databases take turns, and health says what to raise.

use strict;
use warnings;

use Outbox::Test;

# One slot for the launcher and two for dispatchers.
my $node = Outbox::Node->launch(
	extension => 0,
	conf => ['max_worker_processes = 3', 'max_logical_replication_workers = 0']);
my $receiver = Outbox::Receiver->new;
my @databases = map { "db$_" } 1 .. 4;

for my $database (@databases)
{
	$node->add_database($database);
	$node->http_sink($database, $receiver);
	$node->enqueue($database, 1);
}
$receiver->gets($_, '1', "$_ is served") for @databases;

# The first two always have work to do, and must give way all the same.
$receiver->rules(map { +{ path => "/$_", status => 500 } } @databases[0, 1]);
$node->use_database($_)->enqueue($_, 2) for @databases;
$receiver->gets($_, '1 2', "$_ is served while others keep retrying") for @databases[2, 3];
$receiver->rules;
$receiver->gets($_, '1 2', "$_ gets another turn") for @databases[0, 1];

for my $case ([1, 'saga_outbox', 'a dispatcher'], [0, '', 'the launcher'])
{
	my ($slots, $preload, $worker) = @$case;
	$node->append_conf('postgresql.conf',
		"max_worker_processes = $slots\nshared_preload_libraries = '$preload'");
	$node->restart;
	$node->enqueue('db4', 4 - $slots);
	$node->health_reports('worker_slots', 'max_worker_processes',
		"no slot for $worker: health says so");
}
is($receiver->accepted_set('db4'), '1 2', 'meanwhile messages are kept');

$node->append_conf('postgresql.conf',
	"max_worker_processes = 8\nshared_preload_libraries = 'saga_outbox'");
$node->restart;
$receiver->gets('db4', '1 2 3 4', 'and delivered once the setting is raised');

$node->finish;
done_testing();
