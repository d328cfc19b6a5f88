# examples/order/orchestrated.sql, with its payment service.

use strict;
use warnings;

use IPC::Run qw(start);
use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0);
my $output = '';
my $payments = start([qw(node examples/order/payments.mjs 0)], \undef, \$output);
END { local $? = 0; $payments->kill_kill if $payments; }
wait_until('the service listens', sub { $payments->pump_nb; $output =~ /\n/ });

$node->sql("\\set url $output\\i examples/order/orchestrated.sql");

is( $node->sql(
		q{SELECT key, state, string_agg(concat_ws(' ', step, op, outcome), ', ' ORDER BY seq)
		  FROM saga_outbox.sagas JOIN saga_outbox.saga_log ON saga_id = id
		  GROUP BY key, state ORDER BY key}),
	join("\n",
		'order-1|completed|reserve action succeeded, charge action succeeded, ship action succeeded',
		'order-2|compensated|reserve action refused',
		'order-3|compensated|reserve action succeeded, charge action refused, '
		  . 'reserve compensation succeeded',
		'order-4|compensated|reserve action succeeded, charge action succeeded, ship action refused, '
		  . 'charge compensation succeeded, reserve compensation succeeded'),
	'one order completes, and one is refused at each step');
is($node->sql('TABLE stock; TABLE shipments'), "lamp|8\n1|bicycle", 'only the first is shipped');

$payments->pump_nb;
is_deeply(
	[ sort $output =~ m{^/.*}mg ],
	[
		'/charge 200 {"charged":20,"refunded":0}',
		'/charge 200 {"charged":40,"refunded":0}',
		'/charge 402 "card declined"',
		'/refund 200 {"charged":20,"refunded":20}'
	],
	'the service keeps only its payment');

$node->finish;
done_testing();
