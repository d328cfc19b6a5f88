# examples/order/choreographed.sql.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0);
my $printed = $node->sql('\i examples/order/choreographed.sql');

is( join("\n", $printed =~ /^(?:\d|lamp)\|.*/mg),
	join("\n",
		'1|order.placed, stock.reserved, payment.taken, order.shipped',
		'2|order.placed, stock.short',
		'3|order.placed, stock.reserved, payment.declined',
		'4|order.placed, stock.reserved, payment.taken, shipping.refused, payment.refunded',
		'lamp|8'),
	'it prints every chain of events to its end');

my $books = 'TABLE stock; TABLE shipments; TABLE payments ORDER BY 1';
my $expected = "lamp|8\n1|bicycle\n1|40|0\n4|20|20";
is($node->sql($books), $expected, 'only the first order is shipped and paid for');

is($node->sql(q{SELECT sum(outbox_replay(name, '-infinity')) FROM saga_outbox.sinks}),
	12, 'every event is replayed');
$node->drain($_) for qw(inventory billing shipping);
is($node->sql($books), $expected, 'which changes nothing');

$node->finish;
done_testing();
