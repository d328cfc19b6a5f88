# The examples in the manual's page on repairing sagas work as they are written.

use strict;
use warnings;

use Outbox::Files;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;

$node->sql($_) for manual_blocks('repairing-sagas', 'sql');
is($node->sql('SELECT version, state FROM saga_outbox.sagas'),
	'2|abandoned', 'the saga is upgraded, and then abandoned');

$node->finish;
done_testing();
