# examples/rewards.sql.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0);
$node->sql('\i examples/rewards.sql');

$node->sink_shows('rewards', 'delivered', 4, 'four messages are delivered');
is($node->sql('TABLE points ORDER BY 1'), "ada|15\nbob|5", 'and three orders earn points');

$node->finish;
done_testing();
