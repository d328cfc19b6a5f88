# Requests are signed so that the standardwebhooks package accepts them.

use strict;
use warnings;
use experimental 'signatures';

use MIME::Base64;
use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
my ($old, $new) = map { 'whsec_' . encode_base64($_ x 32, '') } qw(o n);

$node->http_sink('rotated', $receiver);
for my $secret (undef, $old, [$new, $old], $new)
{
	$node->alter_sink('rotated', secret => $secret);
	$node->enqueue('rotated', 1);
	$node->drain('rotated');
}
is($receiver->verified('rotated', $old), '0 1 1 0', 'the old secret holds until it is dropped');
is($receiver->verified('rotated', $new), '0 0 1 1', 'and the new one from when it is added');

for my $format (qw(payload envelope batch cloudevents cloudevents_binary cloudevents_batch))
{
	$node->http_sink($format, $receiver, secret => $new, format => $format, topics => '{all}');
}
$node->sql(
	q{SELECT outbox_enqueue('all', '{"name": "Zo\u00eb \ud83d\ude00"}'),
		outbox_enqueue('all', to_jsonb(repeat('x', 100000))),
		outbox_enqueue_bytes('all', '\x00ff80'), outbox_enqueue_bytes('all', '')});
for
  my $format (split /\n/, $node->sql(q{SELECT name FROM saga_outbox.sinks WHERE topics = '{all}'}))
{
	$node->drain($format);
	like($receiver->verified($format, $new), qr/^1( 1)*$/, "$format: text, bytes and nothing");
}

my @eight = map { 'whsec_' . encode_base64('k' x (20 * $_), '') } 1 .. 8;
$node->http_sink('many', $receiver, secret => [map { s/^whsec_|=//gr } @eight]);
$receiver->rules({ status => 500, times => 1 });
$node->enqueue('many', 1, headers => { 'webhook-signature' => 'v1,forged' });
$node->drain('many');
is(
	join('|', map { $receiver->verified('many', $_) } @eight),
	join('|', ('1 1') x 8),
	'eight keys of any length, with no prefix or padding, on every attempt');

for my $bad ('whsec_', 'hunter2', 'whsec_not base64!', [], [@eight, $new], [$new, undef], { key => $new })
{
	$node->refuses(
		sprintf(q{SELECT outbox_alter_sink('many', %s)}, $node->literals({ secret => $bad })),
		qr/option "secret"/,
		'a bad secret is refused');
}

$node->finish;
done_testing();
