# Two repeats of a step that meet at its receipt in the other database do not run the function.

use strict;
use warnings;

use Outbox::Remote;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Remote->launch;
$node->sink('ledger', 'postgres', $remote->sink_options(function => undef, topics => '{}'));
$node->define('once', [sql_step('a', action => { sink => 'ledger', function => 'act' })]);
$node->ends($node->start_saga('once'), 'completed: a:succeeded', 'a first saga makes the table');

# The receipt of a first step's action has the saga's id.  With it there, the call is a repeat.
$node->sql(q{SELECT outbox_pause('ledger')});
my $id = $node->start_saga('once');
$remote->sql(qq{INSERT INTO saga_outbox_receipts (id, sink, result) VALUES ('$id', 'ledger', '7')});

my $rival = $remote->session;
$rival->query_safe("BEGIN; SELECT 1 FROM saga_outbox_receipts WHERE id = '$id' FOR UPDATE");
$node->sql(q{SELECT outbox_resume('ledger')});
wait_until(
	'the call waits or is over',
	sub {
		$remote->sql('SELECT count(*) FROM pg_locks WHERE NOT granted')
		  || $node->saga($id, 'state') eq 'completed';
	});
$rival->query_safe("UPDATE saga_outbox_receipts SET result = result WHERE id = '$id'; COMMIT");
$rival->quit;

$node->ends($id, 'completed: a:succeeded', 'the repeat succeeds');
is($node->saga($id, 'results'), '{"a": 7}', 'with the first result');
is($remote->effects($id), '', 'and the function does not run');

$remote->finish;
$node->finish;
done_testing();
