# A postgres sink finds the server that takes writes.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Remote;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $first = Outbox::Remote->launch;
my $second = Outbox::Coordinator->new('second');
my $ports = join ',', map { $_->port } $first, $second;

$node->sink(
	'ledger', 'postgres',
	$first->sink_options(
		conninfo => "host=127.0.0.1,127.0.0.1 port=$ports dbname=postgres user=shop",
		max_attempts => 1));

sub deliver ($number)
{
	$node->enqueue('ledger', $number);
	return $node->drain('ledger');
}

deliver(1);
$first->append_conf('pg_hba.conf', 'local replication all trust');
$first->reload;
$first->backup('base');
$second->init_from_backup($first, 'base');
$second->start;

# The connection stays open while its server stops taking writes.
$first->reconfigure('default_transaction_read_only', 'on');
$first->becomes('SHOW default_transaction_read_only', 'on', 'the first server is made read-only');
deliver(2);
is($second->handled('ledger'), '1 2', 'the sink goes on at the second, with no attempt spent');

$second->stop;
$first->reconfigure('default_transaction_read_only', 'off');
$first->set_standby_mode;
$first->restart;
$node->enqueue('ledger', 3);
$node->sink_shows('ledger', q{state, dead, last_error ~ 'read-only'},
	'down|0|t', 'with only a standby it is down, and says why');
$second->start;
$node->drain('ledger');
is($second->handled('ledger'), '1 2 3', 'it passes over the standby once there is a primary');

my $id = $node->enqueue('ledger', 4,
	headers => { run => 'SET LOCAL transaction_read_only = on; CREATE TABLE t ()' });
$node->delivery_shows($id, q{status, last_error ~ '25006'},
	'dead|t', "the same error from a function's own doing is no outage");

$node->finish;
done_testing();
