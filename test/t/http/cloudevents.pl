# The cloudevents package reads the same events from all three formats.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
my @formats = qw(cloudevents cloudevents_binary cloudevents_batch);
my $trace = '00-' . 'a' x 32 . '-' . 'b' x 16 . '-01';

$node->http_sink($_, $receiver, format => $_, topics => '{order.*}') for @formats;
my @ids = split /\|/, $node->sql(
	qq{SELECT outbox_enqueue('order.paid', '{"name": "Zo\\u00eb"}', key => '42', headers =>
		'{"traceparent": "$trace", "tier": 1, "X-Other": "x", "id": "forged", "data": "forged",
		  "ce-type": "forged", "empty": "", "abcdefghijklmnopqrstu": "too long"}'),
	  outbox_enqueue_bytes('order.packed', '\\x00ff80', key => '42',
		headers => '{"content-type": "application/protobuf"}')});
$node->drain($_) for @formats;
$ids[2] = $node->enqueue('order.listed', [1, 2]);

my @times = split /\n/, $node->sql(
	q{SELECT to_char(enqueued_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
	  FROM saga_outbox.messages ORDER BY id});
my %json = (datacontenttype => 'application/json');
my %keyed = (subject => '42', partitionkey => '42');
my @expected = (
	{
		type => 'order.paid',
		data => { name => "Zo\x{eb}" },
		traceparent => $trace,
		tier => '1',
		%json, %keyed },
	{
		type => 'order.packed',
		data => { hex => '00ff80' },
		datacontenttype => 'application/protobuf',
		%keyed },
	{ type => 'order.listed', data => [1, 2], %json });
@{ $expected[$_] }{qw(id time source specversion)} =
  ($ids[$_], $times[$_], '/saga_outbox/postgres', '1.0')
  for 0 .. 2;

for my $format (@formats)
{
	$node->drain($format);
	my @events = $receiver->events($format);
	for my $event (@events)
	{
		delete $event->{data_base64};
		$event->{time} =~ s/(\.\d{3})\d*\+00:00/$1Z/;
	}
	is_deeply(\@events, \@expected, $format);
}
is($receiver->count('cloudevents_batch', 'requests'), 2, 'what is ready together is one batch');

$node->http_sink('odd', $receiver, format => 'cloudevents_binary', source => 'urn:shop:1');
$node->enqueue('odd', 1, key => \q{E'a "b" 100% \u00eb'});
$node->drain('odd');
is(($receiver->events('odd'))[0]{source}, 'urn:shop:1', 'source is an option');
is(
	($receiver->requests('odd'))[0]{headers}{'ce-subject'},
	'a%20%22b%22%20100%25%20%C3%AB',
	'headers are escaped as the HTTP binding says');

$node->finish;
done_testing();
