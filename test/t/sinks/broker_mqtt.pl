# The mqtt driver, against Mosquitto.
# Needs: /usr/sbin/mosquitto:mosquitto mosquitto_sub:mosquitto-clients

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Broker::Mqtt;
use Outbox::Conformance;
use Outbox::Test;

my $broker = Outbox::Broker::Mqtt->new;

sub old_version ($node)
{
	$broker->create('old');
	$broker->sink($node, 'old', version => '3.1.1', client_id => 'outbox1');
	$node->enqueue_range('old', 1, 300, 'n % 150');
	$node->drain('old');
	my @messages = $broker->fetch('old');
	is_deeply([sort { $a <=> $b } map { $_->{body} } @messages], [1 .. 300], 'it delivers');
	return is_deeply($messages[0]{headers}, {}, 'without headers');
}

sub reason_codes ($node)
{
	$broker->sink($node, $_, require_subscriber => 'false') for qw(unheard forbidden);
	$node->enqueue($_, '1') for qw(unheard forbidden);
	$node->sink_shows('unheard', 'delivered', 1, 'a subscriber can be done without');
	return fails_with('forbidden', 'Not authorized', 'a PUBACK that refuses is no delivery');
}

sub queue_limit ($node)
{
	my ($advice) = slurp_file('docs/brokers.md') =~ /^(max_queued_messages \d+)$/m
	  or die 'the manual does not name the setting';
	for (['default', '', 1000], ['advised', $advice, 1100])
	{
		my ($name, $setting, $kept) = @$_;
		$broker->stop;
		$broker->{queue_limit} = $setting;
		$broker->start;
		$broker->create($name);
		$broker->sink($node, $name);
		$node->enqueue_range($name, 1, 1100);
		$node->sink_shows($name, 'delivered', 1100, "$name: all are acknowledged");

		# Reading puts a marker in the queue, which needs room.
		$broker->stop;
		$broker->{queue_limit} = undef;
		$broker->start;
		is(scalar $broker->bodies($name), $kept, "$name: $kept are kept");
	}
	return;
}

conforms(
	$broker,
	'version 3.1.1' => \&old_version,
	'reason codes' => \&reason_codes,
	"the broker's limit on a queue" => \&queue_limit);
