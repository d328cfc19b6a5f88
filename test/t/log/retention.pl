# Old messages leave the log, and no sink loses one that it still needs.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink($_, $receiver, topics => '{t}') for qw(healthy stalled);
$node->http_sink('picky', $receiver, max_attempts => 1);
$node->sql(q{SELECT outbox_pause('stalled')});
$receiver->rules({ path => '/picky', status => 400 });

my $dead = $node->enqueue('picky', 7);
my $first = $node->enqueue('t', 1, key => 'k', dedupe_key => 'once');
$node->enqueue_range('t', 2, 300, q{'k'});
$node->enqueue('later', 1, deliver_at => \q{now() + '1h'});
$node->drain('healthy');
my $cursor = $node->sql('SELECT cursor FROM outbox_read(max_messages => 1)');
my $retained = q{SELECT count(*) FROM saga_outbox.log WHERE topic = 't'};
is($node->sql($retained), 300, 'delivered messages are retained');

my $reader = $node->session;
$reader->query_safe("BEGIN; $retained");
$node->reconfigure('saga_outbox.retention', '1s');
$node->becomes(
	q{SELECT min(enqueued_at) < now() - interval '3s' FROM saga_outbox.log},
	't',
	'retention is overdue while a reader has the log locked');
$node->enqueue('t', 301, key => 'k');
is($node->outbox_wait('healthy'), 't', 'which stops neither producers nor delivery');
$reader->quit;

$node->becomes($retained, 0, 'a stalled sink does not pin the log');
$node->sink_shows('stalled', 'pending', 301, 'its messages are still pending');
$node->refuses("SELECT * FROM outbox_read('$cursor')", qr/cursor/, 'an expired cursor raises');
is($node->sql('SELECT id, payload FROM saga_outbox.dead_letters'), "$dead|7", 'dead letters stay');
is($node->sql('SELECT count(*) FROM saga_outbox.scheduled'), 1, 'delayed messages stay');

$node->crash;
wait_until('the dedupe_key is forgotten',
	sub { $node->enqueue('t', 302, key => 'k', dedupe_key => 'once') ne $first });
$node->sql(q{SELECT outbox_resume('stalled')});
$node->drain('stalled');
is($receiver->accepted('stalled'), "@{[ 1 .. 302 ]}", 'the stalled sink gets everything, in order');

$receiver->rules;
$node->sql("SELECT outbox_redrive('picky', '$dead')");
$receiver->gets('picky', '7', 'a dead letter older than the log can be redriven');

my $slow = $node->session;
$slow->query_safe(q{BEGIN; SELECT outbox_enqueue('t', '303')});
$node->enqueue('t', 304);
$node->becomes(
	q{SELECT coalesce(min(enqueued_at) < now() - interval '3s', true) FROM saga_outbox.log},
	't', 'a transaction stays open for longer than the retention');
$slow->query_safe('COMMIT');
$slow->quit;
$receiver->gets('healthy', "@{[ 1 .. 304 ]}", 'its message is delivered all the same');
$node->becomes($retained, 0, 'and then removed');

$node->finish;
done_testing();
