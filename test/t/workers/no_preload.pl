# CREATE EXTENSION alone is enough: the first use starts the workers.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(preload => 0);
my $receiver = Outbox::Receiver->new;

$node->http_sink('t', $receiver);
$node->enqueue('t', 1);
$receiver->gets('t', '1', 'delivery works without shared_preload_libraries');
is(
	$node->sql(
		q{SELECT concat(detail, hint) ~ 'shared_preload_libraries' FROM saga_outbox.health
		  WHERE check_name = 'preload'}),
	't',
	'health recommends it');

$node->add_database('other');
$node->http_sink('other', $receiver);
$node->enqueue('other', 1);
$receiver->gets('other', '1', 'a second database gets its own dispatcher');
is(scalar $node->workers('launcher'), 1, 'from the same launcher');

$receiver->command('down');
$node->enqueue('other', 2);
$node->use_database('postgres')->enqueue('t', 2);
$node->crash;
$receiver->command('up');
$node->enqueue('t', 3);
$receiver->gets('t', '1 2 3', 'after a restart the first enqueue brings the backlog along');
$receiver->gets('other', '1 2', 'in every database');

$node->sql(q{BEGIN; SELECT outbox_enqueue('t', '4'); PREPARE TRANSACTION 'p'});
$node->restart;
$node->sql(q{COMMIT PREPARED 'p'});
is($node->outbox_wait('t'), 't', 'outbox_wait starts the workers too');
is($receiver->accepted_set('t'), '1 2 3 4', 'and waits for what they deliver');

$node->finish;
done_testing();
