# A proxy answers for a participant that has done its work and died.
# Needs: /usr/sbin/varnishd:varnish

use strict;
use warnings;

use IO::Socket::INET;
use Outbox::Files;
use Outbox::Program;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;

my $port = PostgreSQL::Test::Cluster::get_free_port();
my ($backend) = $receiver->url('') =~ m{//(.*)/};
my $varnish = Outbox::Program->start(
	qw(/usr/sbin/varnishd -F -j none -T none -p thread_pool_min=10),
	-s => 'malloc,2m',
	-a => "127.0.0.1:$port",
	-b => $backend,
	-n => scratch_path('varnish'));
wait_until(
	'Varnish serves',
	sub {
		die $varnish->errors if $varnish->has_exited;
		return $varnish->errors =~ /Child starts/ && IO::Socket::INET->new("127.0.0.1:$port");
	});

$node->http_sink('web', $receiver, url => "http://127.0.0.1:$port/web", topics => '{}');
$node->sync;
$receiver->rules({ path => '/web/charge', fault => 'close', times => 1 },
	{ path => '/web/charge', status => 402 });
my $id = $node->run_steps([http_step('charge')]);
$node->ends(
	$id,
	'compensated: charge:unknown charge:refused -charge:succeeded',
	'a charge whose answer was lost is refunded, though the retry is refused');
is($node->sql("SELECT detail FROM saga_outbox.saga_log WHERE saga_id = '$id' AND seq = 1"),
	'HTTP 503', 'Varnish answered for the participant');
is($receiver->count('web/-charge', 'accepted'), 1, 'the refund has arrived');

$node->http_sink('v', $receiver, url => "http://127.0.0.1:$port/v", verify => '/asked/{id}');
$node->sync;
$receiver->rules({ method => 'GET', ledger => '/v' }, { fault => 'close', times => 1 });
$node->enqueue('v', 1);
$node->drain('v');
is($receiver->count('v', 'requests'), 1, 'a sink with "verify" asks before it sends again');

$node->finish;
done_testing();
