# What an HTTP request holds: body, headers and the two formats.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink(
	'plain', $receiver,
	topics => '{t}',
	headers => { Authorization => 'Bearer sink' });
$node->http_sink('wrapped', $receiver, topics => '{t}', format => 'envelope');

# Returns the last request to each of the two sinks.
sub last_requests
{
	$node->drain($_) for qw(plain wrapped);
	return map { ($receiver->requests($_))[-1] } qw(plain wrapped);
}

my $payload = { order_id => 42, note => "a \"quoted\"\nline \\" };
my $before = time;
my $id = $node->enqueue('t', $payload, key => 'k "1"', headers => { 'trace-id' => 'abc' });
my ($plain, $wrapped) = last_requests();

is($plain->{method}, 'POST', 'a message is posted');
is_deeply(decode_json($plain->{body}), $payload, 'the body is the payload');
is_deeply(
	[
		@{ $plain->{headers} }
		  {qw(content-type webhook-id outbox-topic outbox-key trace-id authorization)}],
	['application/json', $id, 't', 'k "1"', 'abc', 'Bearer sink'],
	'the headers of the protocol, the message and the sink are sent');
my $timestamp = $plain->{headers}{'webhook-timestamp'};
ok($timestamp >= $before && $timestamp <= time + 1, 'webhook-timestamp is the time in seconds');

my $envelope = decode_json($wrapped->{body});
my $enqueued_at = delete $envelope->{enqueued_at};
is_deeply(
	$envelope,
	{
		id => $id,
		topic => 't',
		key => 'k "1"',
		headers => { 'trace-id' => 'abc' },
		payload => $payload },
	'the envelope holds the whole message');
is($node->sql("SELECT enqueued_at = '$enqueued_at' FROM saga_outbox.messages WHERE id = '$id'"),
	't', 'and the time it was enqueued');

my @reserved =
  qw(Webhook-Id webhook-timestamp outbox-topic OUTBOX-KEY authorization Host Content-Length Transfer-Encoding);
$node->enqueue('t', 7, headers => { map { $_ => 'forged' } @reserved });
($plain) = last_requests();
is($plain->{body}, '7', 'a message that names reserved headers is delivered');
unlike("@{ $plain->{lines} }", qr/forged/, 'and overrides none of them');
ok(!exists $plain->{headers}{'outbox-key'}, 'without a key there is no outbox-key');

$node->sql(q{SELECT outbox_enqueue_bytes('t', '\x00ff0d0a80')});
($plain, $wrapped) = last_requests();
is(unpack('H*', $plain->{body}), '00ff0d0a80', 'bytes arrive unchanged');
is($plain->{headers}{'content-type'}, 'application/octet-stream', 'and are not called JSON');
is_deeply(
	[@{ decode_json($wrapped->{body}) }{qw(payload payload_encoding)}],
	['AP8NCoA=', 'base64'],
	'an envelope carries bytes as base64');

$node->sql(q{SELECT outbox_enqueue_bytes('t', '')});
is((last_requests())[0]{body}, '', 'an empty payload is an empty body');

$node->sql(q{SELECT outbox_enqueue('t', to_jsonb(U&'\00e9\+01F600'::text))});
is((last_requests())[0]{body}, qq{"\xc3\xa9\xf0\x9f\x98\x80"}, 'text is UTF-8');

$node->sql(q{SELECT outbox_enqueue('t', to_jsonb(repeat('0123456789', 20000)))});
ok((last_requests())[0]{body} eq '"' . '0123456789' x 20_000 . '"',
	'a toasted payload arrives whole');

$node->http_sink('serial', $receiver, concurrency => 1);
$node->enqueue_range('serial', 1, 50);
$node->drain('serial');
is($receiver->count('serial', 'peers'), 1, 'the connection is kept alive');

$node->sql(q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
$node->use_database('latin')->sql('CREATE EXTENSION saga_outbox');
$node->http_sink('latin', $receiver);
$node->sql(q{SELECT outbox_enqueue('latin', to_jsonb(chr(233)))});
$node->drain('latin');
is($receiver->accepted('latin'),
	qq{"\xc3\xa9"}, 'JSON is UTF-8 whatever the encoding of the database');

$node->finish;
done_testing();
