# "verify" leaves an outage an outage, and is refused where it would break the order.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

# What is enqueued before the dispatcher has started is in doubt.
$node->sync;
$node->http_sink('own', $receiver, verify => '/received/{id}', max_attempts => 3);
$receiver->rules({ fault => 'hang' });
my $id = $node->enqueue('own', 1);
$receiver->await_count('own', open => 1);
$receiver->command('down');
$node->becomes(
	q{SELECT state, dead FROM saga_outbox.sinks WHERE name = 'own' AND (state = 'down' OR dead > 0)},
	'down|0',
	'a receiver that dies with a request in hand is down');
$node->delivery_shows($id, 'attempts', 1, 'and asking it spends no attempts');
$receiver->rules({ method => 'GET', ledger => '/own' });
$receiver->command('up');
$node->drain('own');
is(scalar $receiver->requests('own'), 1, 'once it is back, it is asked and not sent to again');

my $elsewhere = Outbox::Receiver->new;
$elsewhere->command('down');
$node->http_sink('other', $receiver, verify => $elsewhere->url('{id}'), max_attempts => 3);
$receiver->rules({ status => 500, times => 1 });
$id = $node->enqueue('other', 1);
$node->delivery_shows($id, 'status', 'dead', 'another host that cannot be asked fails the message');
$node->delivery_shows($node->enqueue('other', 2), 'status', 'delivered', 'and not the sink');

$node->refuses(
	'SELECT outbox_create_sink('
	  . $node->literals('n', 'notify', { channel => 'c', verify => $receiver->url('{id}') }) . ')',
	qr/cannot have option "verify"/,
	'answers would put notifications out of order');

$node->finish;
done_testing();
