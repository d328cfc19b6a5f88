# examples/clients/webhook.mjs takes only signed messages, and acts on each once.

use strict;
use warnings;
use experimental 'signatures';

use Digest::SHA qw(hmac_sha256);
use HTTP::Tiny;
use MIME::Base64 qw(encode_base64);
use Outbox::Program;
use Outbox::Shop;
use Outbox::Test;

my $node = Outbox::Shop->launch;
my $key = 'k' x 32;
my $secret = 'whsec_' . encode_base64($key, '');
my $url = do
{
	local %ENV = (%ENV, $node->environment, WEBHOOK_SECRET => $secret);
	Outbox::Program->start(qw(node examples/clients/webhook.mjs 0))->await(output => qr/.*(?=\n)/);
};

sub shipped () { return $node->sql(q{SELECT string_agg(order_id::text, ' ' ORDER BY order_id) FROM shipments}); }

sub place ($order) { return $node->enqueue('shipping', { order_id => $order }); }

$node->sink('shipping', 'http', url => $url, secret => $secret, backoff => '20ms', max_backoff => '100ms', max_attempts => 10_000);
place(1);
$node->drain('shipping');
is(shipped(), '1', 'a signed message is acted on');

is($node->call('outbox_replay', 'shipping', '-infinity'), 1, 'it is sent again');
$node->drain('shipping');
is(shipped(), '1', 'and is accepted, but not acted on');

$node->sql('REVOKE INSERT ON shipments FROM app');
$node->delivery_shows(place(2), q{last_error ~ '500'}, 't', 'work that fails gets a 500');
$node->sql('GRANT INSERT ON shipments TO app');
$node->drain('shipping');
is(shipped(), '1 2', 'and leaves no claim to keep the retry out');

$node->alter_sink('shipping', secret => 'whsec_' . encode_base64('x' x 32, ''));
$node->delivery_shows(place(3), q{last_error ~ '401'}, 't', 'another secret gets a 401');

# Posts a signed order, with some of its parts replaced after the signing.
sub post ($time, %changes)
{
	my %parts = (id => 'by-hand', body => '{"order_id": 9}');
	my $signature = 'v1,' . encode_base64(hmac_sha256("$parts{id}.$time.$parts{body}", $key), '');
	%parts = (%parts, %changes);
	my %headers = ('webhook-id' => $parts{id}, 'webhook-timestamp' => $time, 'webhook-signature' => $signature);
	return HTTP::Tiny->new(no_proxy => '127.0.0.1')->post($url, { headers => \%headers, content => $parts{body} })->{status};
}

is(post(time, body => '{"order_id": 8}'), 401, 'so does a changed body');
is(post(time, id => 'another'), 401, 'a changed id');
is(post(time - 3600), 401, 'and an old request');
is(shipped(), '1 2', 'none of which is acted on');
is(post(time) . ' ' . shipped(), '204 1 2 9', 'the same request is, when it is fresh and whole');

$node->finish;
done_testing();
