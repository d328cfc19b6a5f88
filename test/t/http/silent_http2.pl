# An HTTP/2 connection outlives the time-out of its requests, so we must stop using it ourselves.

use strict;
use warnings;

use IO::Socket::IP;
use Outbox::Relay;
use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new(tls => 'IP:127.0.0.1');
my $relay = Outbox::Relay->new(target => $receiver->url('') =~ /:(\d+)/);

sub relayed_sink
{
	my ($name, $timeout) = @_;
	return $node->http_sink(
		$name, $receiver,
		url => 'https://' . $relay->address . "/$name",
		ca_file => $receiver->certificate,
		timeout => $timeout);
}

relayed_sink(patient => '1h');
relayed_sink(quick => '2s');
$receiver->rules({ path => '/patient', fault => 'hang' });
$node->enqueue('quick', 0);
$node->drain('quick');
$node->enqueue('patient', 1);
$receiver->await_count('patient', open => 1);
is(($receiver->requests('quick'))[0]{version}, '2.0', 'the sinks speak HTTP/2');

# What has stalled stays so, while new connections work.
$relay->command(stall => 0);
my $id = $node->enqueue('quick', 1);
$relay->await_stall;
$relay->command(stall => 1e12);
$node->delivery_shows($id, 'status', 'delivered', 'a message gets past a silent connection');
is($node->sql("SELECT attempts FROM saga_outbox.deliveries WHERE id = '$id'"),
	2, 'after one time-out');

$receiver->recover;
$node->drain('patient');
is($receiver->count('patient', 'requests'), 1, 'a request that shared the connection is not cut off');

# Connections are told apart by a made-up IPv6 scope, which must not hinder real IPv6.
SKIP:
{
	skip 'there is no IPv6 loopback', 1 unless IO::Socket::IP->new(LocalHost => '::1', Listen => 1);
	my $six = Outbox::Receiver->new(tls => 'IP:::1');
	my ($port) = $six->url('') =~ /:(\d+)/;
	$six->command('down');
	$six->command(up => '::1');
	$node->http_sink('six', $six, url => "https://[::1]:$port/six", ca_file => $six->certificate);
	$node->delivery_shows($node->enqueue('six', 1), 'status', 'delivered', 'HTTPS works over IPv6');
}

$node->finish;
done_testing();
