# Which sink gets which message: topic patterns, header filters, fan-out and starting points.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

$node->enqueue('order.paid', 0);

my %sinks = (
	all => ['1 2 3 4 5 6', topics => '{*}'],
	history => ['0 1', topics => '{order.paid}', start => 'earliest'],
	exact => ['1', topics => '{order.paid}'],
	prefix => ['1 2', topics => '{order.*}'],
	suffix => ['1 2 3 4', topics => '{*paid}'],
	middle => ['2', topics => '{o*.*.p*d}'],
	overlap => ['1 2 3', topics => '{order.*,*.paid}'],
	literal => ['5', topics => '{a_%}'],
	none => ['', topics => '{}'],
	one_tag => ['1 3', topics => '{*}', match_headers => { region => 'eu' }],
	any_tag => ['1 2 3', topics => '{*}', match_headers => { region => [qw(eu us)] }],
	two_tags => ['3', topics => '{*}', match_headers => { region => 'eu', tier => 'gold' }]);
$node->http_sink($_, $receiver, @{ $sinks{$_} }[1 .. $#{ $sinks{$_} }]) for keys %sinks;

$node->enqueue('order.paid', 1, headers => { region => 'eu' });
$node->enqueue('order.eu.paid', 2, headers => { region => 'us', tier => 'gold' });
$node->enqueue('invoice.paid', 3, headers => { region => 'eu', tier => 'gold' });
$node->enqueue('orderXpaid', 4, headers => { region => 'europe' });
$node->enqueue('a_%', 5);
$node->enqueue('abc', 6);
is($node->sql('SELECT outbox_wait()'), 't', 'every sink drains');

for my $sink (sort keys %sinks)
{
	my @bodies = sort map { $_->{body} } $receiver->requests($sink);
	is("@bodies", $sinks{$sink}[0], "$sink gets what it subscribes to, once");
}
$node->becomes(
	q{SELECT string_agg(sink || ' ' || status, ', ' ORDER BY sink)
	  FROM saga_outbox.deliveries JOIN saga_outbox.messages m USING (id) WHERE m.payload = '4'},
	'all delivered, suffix delivered',
	'the deliveries view follows the same rules');
is($node->sql('SELECT count(*) FROM saga_outbox.messages'), 7, 'fan-out copies no message');

$node->sql(
	q{SELECT outbox_drop_sink(name, force => true) FROM saga_outbox.sinks WHERE name <> 'exact'});
$node->enqueue('order.piad', 7);
$node->health_reports('unrouted_topics', 'order.piad', 'health names a topic that no sink takes');

$node->refuses(
	qq{SELECT outbox_create_sink('foreign', 'pull', topics => '{$_}')},
	'is not a wildcard',
	"another system's pattern is refused: $_") for 'order.#', 'order/#', 'order.>', '%';

$node->finish;
done_testing();
