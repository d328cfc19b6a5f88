# The examples in the manual's pages on operating and on limits work as they are written.

use strict;
use warnings;

use Outbox::Files;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my ($health, $grant, $waiting, $maintenance, $pager, $erase) =
  manual_blocks('operating', 'sql', 'https://pager.example/' => $receiver->url(''));
my ($pause, $resume) = split /^-- Later:$/m, $maintenance;

$node->http_sink('billing', $receiver, topics => '{order.*}', max_attempts => 1);
$node->sql("CREATE ROLE app; $grant $pager $pause");
my $id = $node->sql(q{SET ROLE app; SELECT outbox_enqueue('order.paid', '1', key => 'customer-7')});
like($node->sql($health), qr/billing.*paused/, 'health reports a paused sink');
like($node->sql($waiting), qr/\A$id\|order\.paid\|customer-7\|/, 'whose message is listed');
like($node->sql($resume), qr/^t\z/m, 'and delivered once the sink is resumed');
$node->becomes($waiting, '', 'which empties the list');

is($node->sql($erase), 1, 'the message is erased');
is($node->sql("SELECT payload FROM saga_outbox.messages WHERE id = '$id'"), 'null', 'and has no payload');

$receiver->rules({ path => '/billing', status => 422 });
$node->enqueue('order.paid', 2);
$receiver->await_count('hook', 'accepted', 1);
is(decode_json($receiver->accepted('hook'))->{sink}, 'billing', 'a dead letter reaches the pager');

$node->refuses(manual_blocks('limits', 'sql'), qr/the limit is 1024/, 'a long key is refused with its limit');

$node->finish;
done_testing();
