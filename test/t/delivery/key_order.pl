# Each key keeps its order across retries, and a failing key holds up no other.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

$node->http_sink('random', $receiver);
$receiver->rules({ status => 500, chance => 0.15, jitter => 5 }, { jitter => 5 });
$node->enqueue_range('random', $_ * 400, $_ * 400 + 399, 'n % 100') for 0 .. 4;
$node->drain('random');

my (%seen, %expected);
push @{ $seen{ $_ % 100 } }, $_ for split / /, $receiver->accepted('random');
push @{ $expected{ $_ % 100 } }, $_ for 0 .. 1999;
is_deeply(\%seen, \%expected, '100 keys are each in order');
cmp_ok($receiver->count('random', 'requests'), '>', 2000, 'although attempts failed');
cmp_ok($receiver->count('random', 'peak'), '>', 1, 'and keys went side by side');

$node->http_sink('poison', $receiver);
$receiver->rules({ body => 1, status => 500 });
my @ids = map { $node->enqueue('poison', $_, key => 'bad') } 1, 2;
$node->enqueue_range('poison', 3, 5000, q{'bad'});
$node->enqueue_range('poison', 5001, 5100, 'n % 10');
$receiver->gets(
	'poison',
	"@{[ 5001 .. 5100 ]}",
	'other keys pass a long queue behind a failing one');
$node->delivery_shows($ids[0], 'status', 'retrying', 'the failing message is retrying');
$node->delivery_shows($ids[1], 'status, blocked_by',
	"blocked|$ids[0]", 'the next names its blocker');
$node->sink_shows('poison', 'state, pending',
	'active|5000', 'one message does not open the breaker');

$node->restart;
$node->enqueue('poison', 5101, key => 'bad');
$node->enqueue('poison', 5102, key => 'good');
$receiver->gets('poison', "@{[ 5001 .. 5100, 5102 ]}", 'the key is still blocked after a restart');

$receiver->rules;
$node->enqueue_range('poison', 5103, 5110, q{'bad'});
$node->drain('poison');
is(
	$receiver->accepted('poison') =~ s/.* 5102 //r,
	"@{[ 1 .. 5000, 5101, 5103 .. 5110 ]}",
	'then its queue is delivered in order, before newer messages');

$node->finish;
done_testing();
