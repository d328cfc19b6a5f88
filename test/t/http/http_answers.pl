# Answers as web servers really give them: compressed, oddly encoded or long.

use strict;
use warnings;
use experimental 'signatures';

use Encode qw(encode);
use IO::Compress::Deflate qw(deflate);
use IO::Compress::Gzip qw(gzip);
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;

sub set_up
{
	$node->http_sink('web', $receiver, topics => '{}');
	$node->sync;
	return $node->define('order',
		[http_step('pay', max_attempts => 1), sql_step('ship', when => '$.results.pay.paid == true')]);
}

sub json ($text, %headers)
{
	return (text => $text, headers => { 'Content-Type' => 'application/json', %headers });
}

sub compressed ($coding, $text)
{
	($coding eq 'gzip' ? \&gzip : \&deflate)->(\$text, \my $bytes);
	return json($bytes, 'Content-Encoding' => $coding);
}

sub pay (%answer)
{
	$receiver->rules({ path => '/web/pay', %answer });
	return $node->start_saga('order');
}

sub detail ($id)
{
	return $node->sql("SELECT detail FROM saga_outbox.saga_log WHERE saga_id = '$id' AND seq = 1");
}

# A test that the fields arrive, with this note as UTF-8, and that the log has this detail.
sub arrives ($what, $note, $detail, %answer)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $id = pay(%answer);
	$node->ends($id, 'completed: pay:succeeded ship:succeeded', "$what: the fields arrive");
	is($node->saga($id, q{encode(convert_to(results #>> '{pay,note}', 'UTF8'), 'hex')}),
		unpack('H*', encode('UTF-8', $note)), "$what: with their text");
	return like(detail($id), $detail, "$what: the log says whether it was changed");
}

sub paid ($note) { return qq({"paid": true, "note": "$note"}); }

set_up();
my ($intact, $replaced) = (qr/^$/, qr/U\+FFFD/);
arrives($_, 'x', $intact, compressed($_, paid('x'))) for qw(gzip deflate);
arrives("a byte-order mark in $_", "\x{e9}\x{1f600}", $intact,
	json(encode($_, "\x{feff}" . paid("\x{e9}\x{1f600}"))))
  for qw(UTF-8 UTF-16LE UTF-16BE);
arrives('an escaped zero', "a\x{fffd}b", $replaced, json(paid('a\u0000b')));
arrives('with no content type', "\x{fffd}", $replaced, text => paid('\u0000'));
arrives('halves of pairs', "\x{fffd}\x{1f600}\x{fffd}\n", $replaced,
	json(paid('\ud83d\ud83d\uDE00\ude00\n')));
arrives('an escaped backslash', "\\u0000\"", $intact, json("\xef\xbb\xbf" . paid('\\\\u0000\u0022')));
arrives('Latin-1', "caf\x{fffd}", $replaced, json(paid("caf\xe9")));

my $unknown = 'compensated: pay:unknown -pay:succeeded';
for my $case (
	['cut JSON', qr/not valid JSON/, json('{"paid": tr')],
	['a number out of range', qr/not valid JSON/, json('{"paid": true, "n": 1e999999}')],
	['bytes', qr/not valid JSON/, json("\x1f\x8b\0", 'Content-Type' => 'Application/Hal+JSON; a=b')],
	['broken gzip', qr/could not be decoded/, json(paid('x'), 'Content-Encoding' => 'gzip')],
	['too much, once decoded', qr/larger than/, compressed(gzip => paid('x' x 5_000_000))])
{
	my ($what, $detail, %answer) = @$case;
	my $id = pay(%answer);
	$node->ends($id, $unknown, "$what: the outcome is unknown");
	like(detail($id), $detail, "$what: the log says why");
}
$node->ends(pay(json("\r\n")), 'completed: pay:succeeded ship:skipped', 'no body is no result');
$node->ends(pay(status => 402, size => 1_600_000), 'compensated: pay:refused', 'a long refusal');

for my $answer ({ size => 1_600_000 }, { json('{') })
{
	$receiver->rules({ path => '/web/pay', status => 500 }, $answer);
	$node->ends($node->start_saga('order'), $unknown, "a compensation's answer need not be read");
}

$node->http_sink('page', $receiver, max_attempts => 1);
for my $answer ({ size => 1_600_000 }, { json('x', 'Content-Encoding' => 'gzip') })
{
	$receiver->rules($answer);
	$node->delivery_shows($node->enqueue('page', 1),
		q{nullif(status, 'pending')}, 'delivered', 'a message is delivered whatever the page');
}
is($receiver->count('page', 'requests'), 2, 'each at its first attempt');

$node->http_sink('v', $receiver, verify => '/asked/{id}');
$node->sync;
$receiver->rules({ method => 'GET', compressed(gzip => qq(\xef\xbb\xbf{"a": "\\u0000", "received": true})) },
	{ status => 500 });
$node->enqueue('v', 1);
is($node->outbox_wait('v'), 't', 'the answer to "verify" is read in the same way');

for my $case (['latin1', "\x{e9}???", qr/"\?"/], ['sql_ascii', "\x{e9}\x{20ac}\x{20ac}\x{fffd}", $replaced])
{
	my ($encoding, $note, $detail) = @$case;
	$node->sql("CREATE DATABASE $encoding ENCODING '$encoding' TEMPLATE template0");
	$node->use_database($encoding)->sql('CREATE EXTENSION saga_outbox');
	$node->load('steps.sql');
	set_up();
	arrives("in $encoding", $note, $detail, json(paid("\xc3\xa9\xe2\x82\xac\\u20ac\\u0000")));
}

$node->finish;
done_testing();
