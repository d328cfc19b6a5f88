# Bad input fails at the call that brought it, and odd input never stops a sink.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('all', $receiver, topics => '{*}', format => 'envelope', max_attempts => 1);

my @refused = (
	[q{NULL, '1'}, qr/topic/],
	[q{'', '1'}, qr/topic/],
	[q{E'a\nb', '1'}, qr/topic/],
	[q{repeat('t', 100000), '1'}, qr/topic/],
	[q{'t', NULL}, qr/payload/],
	[q{'t', to_jsonb(repeat('x', 17 * 1024 * 1024))}, qr/max_payload_size/],
	[q{'t', '1', key => E'a\r\nX-Injected: 1'}, qr/key/],
	[q{'t', '1', key => repeat('k', 1000000)}, qr/key/],
	[q{'t', '1', headers => '{"a": "b\r\nc: d"}'}, qr/header/],
	[q{'t', '1', headers => '{"a\nb": "c"}'}, qr/header/],
	[q{'t', '1', headers => '["a"]'}, qr/header/],
	[q{'t', '1', headers => jsonb_build_object('a', repeat('h', 1000000))}, qr/header/],
	[q{'t', '1', max_attempts => 0}, qr/max_attempts/]);
$node->refuses("SELECT outbox_enqueue($_->[0])", $_->[1], "refused: $_->[0]") for @refused;
is($node->sql('SELECT count(*) FROM saga_outbox.messages'), 0, 'none of them left a message');

# Whether these are refused is the product's choice, but what it accepts it must deliver.
my @odd = (
	q{'t', 'null'},
	q{'t', '1', key => ''},
	q{'t', '1', key => ' padded '},
	q{U&'\00e9 *', '1', key => U&'\+01F600'},
	q{'t', '1', headers => '{}'},
	q{'t', '1', headers => '{"": "x"}'},
	q{'t', '1', headers => '{"a b": "x", "c:d": "x", "\u00e9": "\u00e9"}'},
	q{'t', '1', headers => '{"empty": "", "number": 1, "flag": true}'},
	q{'t', '1', headers => '{"null": null, "nested": {"a": ["\n"]}}'},
	q{'t', '1', headers => '{"Expect": "nothing", "Connection": "upgrade", "Upgrade": "x"}'},
	q{'t', '1', expires_at => 'infinity', deliver_at => '-infinity'},
	q{'t', (repeat('[', 2000) || repeat(']', 2000))::jsonb},
	q{'t', to_jsonb(repeat('x', 15 * 1024 * 1024))});
my $accepted = 0;
for my $arguments (@odd)
{
	my ($failed) = $node->psql('postgres', "SELECT outbox_enqueue($arguments)");
	if ($failed)
	{
		$node->refuses("SELECT outbox_enqueue($arguments)", qr/\w/, "refused: $arguments");
		next;
	}
	$node->outbox_wait('all');
	is($receiver->count('all', 'accepted'), ++$accepted, "delivered: $arguments");
}
cmp_ok($accepted, '>', 0, 'some odd input is accepted');

$node->finish;
done_testing();
