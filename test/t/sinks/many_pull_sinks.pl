# Pull sinks leave the server some segments of dynamic shared memory, of which it has few.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['max_connections = 84']);
$node->sql('SELECT outbox_hold()');
$node->sql(q{SELECT outbox_create_sink('p' || n, 'pull', topics => '{p}') FROM generate_series(1, 252) n});
$node->refuses(q{SELECT outbox_create_sink('more', 'pull')}, qr/only 252 pull sinks/, 'one too many is refused');

$node->append_conf('postgresql.conf', 'max_connections = 10');
$node->restart;
$node->sql('SELECT outbox_activate()');
my $dispatcher = $node->sync;
$node->sql(q{CREATE FUNCTION ignore(jsonb) RETURNS void LANGUAGE sql AS ''});
$node->sink('s', 'sql', function => 'ignore');
$node->delivery_shows($node->enqueue('s', 1), 'status', 'delivered', 'a SQL sink works beside them');
is($node->await_worker('dispatcher'), $dispatcher, 'and the dispatcher goes on');

my $refused = q{FROM saga_outbox.sinks WHERE state = 'misconfigured' AND last_error ~ 'pull sinks'};
$node->becomes("SELECT count(*) $refused", 222, 'those beyond a lowered limit say so');
$node->add_database('other');
$node->refuses(q{SELECT outbox_create_sink('more', 'pull')}, qr/only 30 pull sinks/, 'databases share the limit');
$node->use_database('postgres');

my $last = $node->sql("SELECT max(name) $refused");
$node->sql("SELECT outbox_drop_sink(name) FROM saga_outbox.sinks WHERE name <> '$last'");
$node->enqueue('p', 7);
$node->becomes("SELECT payload FROM outbox_lease('$last')", 7, 'and work once there is room');

$node->finish;
done_testing();
