# A stream's duplicate window drops our retries, and nothing else that we count as delivered.
# Needs: /usr/sbin/nats-server:nats-server

use strict;
use warnings;
use experimental 'signatures';

use Digest::MD5 qw(md5_hex);
use IO::Socket::INET;
use Outbox::Broker::Nats;
use Outbox::Test;

local $SIG{PIPE} = 'IGNORE';
my $broker = Outbox::Broker::Nats->new;
my $node = Outbox::Node->launch;

sub ids ($subject)
{
	return map { $_->{headers}{'outbox-id'} } $broker->fetch($subject);
}

subtest 'two sinks into one stream' => sub {
	$broker->create('shared');
	$broker->sink($node, $_, topics => '{shared}') for qw(left right);
	$node->enqueue_range('shared', 1, 100, 'n % 10');
	$node->drain($_) for qw(left right);
	my %copies;
	$copies{$_}++ for ids('shared');
	is_deeply([values %copies], [(2) x 100], "each stores every message, with the message's id");
};

subtest 'replays' => sub {
	$broker->create('again');
	$broker->sink($node, 'again');
	my $id = $node->enqueue('again', '1');
	$node->drain('again');
	for my $copies (2, 3)
	{
		$node->sql(q{SELECT outbox_replay('again', since => '-infinity')});
		$node->drain('again');
		is_deeply([ids('again')], [($id) x $copies], 'each is stored');
	}
};

subtest 'retries' => sub {
	my $relay = $broker->relay;
	$broker->create('once');
	$broker->sink($node, 'once', url => $relay->address);
	$node->enqueue('once', '1');
	$node->drain('once');

	for my $send (
		sub { $node->enqueue('once', '2') },
		sub { $node->sql(q{SELECT outbox_replay('once', since => '-infinity')}) })
	{
		my $before = () = ids('once');
		$relay->command('mute');
		$send->();
		wait_until('the stream has it', sub { (() = ids('once')) == 2 * $before });
		$node->crash;
		$node->drain('once');
		is(scalar(() = ids('once')), 2 * $before, 'what lost its answer is not stored again');
	}
};

# A cluster remembers the id of a message that it then refuses. The test is the server.
sub remembers_refused_ids ($name, $answer)
{
	my $listener = IO::Socket::INET->new(
		LocalAddr => '127.0.0.1',
		Listen => 8,
		Timeout => $PostgreSQL::Test::Utils::timeout_default) or die "could not listen: $!";
	$broker->sink($node, $name, url => '127.0.0.1:' . $listener->sockport, max_attempts => 2);
	$node->enqueue($name, '1');

	my $driver = $listener->accept or die 'no driver came';
	my (%seen, $stored);
	$driver->sockopt(SO_RCVTIMEO, pack 'l!l!', $PostgreSQL::Test::Utils::timeout_default, 0);
	print {$driver} qq(INFO {"headers":true,"max_payload":1024}\r\n);
	while (!$stored && defined(my $line = readline $driver))
	{
		print {$driver} "PONG\r\n" if $line =~ /^PING/;
		my ($inbox, $size) = $line =~ /^HPUB \S+ (\S+) \d+ (\d+)/ or next;
		read($driver, my $message, $size);
		my ($id) = $message =~ /^Nats-Msg-Id: (\S+)/m;
		my $reply =
		    $seen{$id}++ ? $answer
		  : keys %seen == 1 ? '{"error":{"description":"maximum messages exceeded"},"stream":"s","seq":0}'
		  : ($stored = '{"stream":"s","seq":1}');
		print {$driver} "MSG $inbox 1 " . length($reply) . "\r\n$reply\r\n";
	}
	ok($stored, "$name: the message is stored in the end");
	return $node->sink_shows($name, 'delivered, dead', '1|0', 'and only then delivered');
}

subtest 'an id that is known, with no message' => sub {
	remembers_refused_ids(zero => '{"stream":"s","seq":0,"duplicate": true}');
	remembers_refused_ids(
		conflict => '{"error":{"code":409,"err_code":10158,'
		  . '"description":"duplicate message id is in process"},"stream":"s","seq":0}');
};

subtest 'a full stream in a real cluster' => sub {
	plan skip_all => 'nats-server is older than 2.10' if !$broker->is_at_least_2_10;
	my $cluster = Outbox::Broker::Nats->cluster;
	my %stream = (retention => 'workqueue', discard => 'new', num_replicas => 3);

	# Until it has a leader, a cluster does not always answer.
	wait_until(
		'the cluster makes a stream',
		sub {
			local $cluster->{patience} = 2;
			return eval { $cluster->create('full', %stream, max_msgs => 10) };
		});
	$cluster->sink($node, 'full');
	$node->enqueue_range('full', 1, 100);
	$node->becomes(
		q{SELECT delivered > 10 OR EXISTS (SELECT FROM saga_outbox.parked WHERE attempts > 1)
		FROM saga_outbox.sinks WHERE name = 'full'}, 't', 'messages have been retried');
	$node->sink_shows('full', 'delivered', 10, 'only what is stored is delivered');
	my $name = md5_hex('full');
	$cluster->ask("STREAM.UPDATE.$name",
		JSON::PP->new->encode({ name => $name, subjects => ['full'], %stream }));
	$node->drain('full');
	is(scalar $cluster->bodies('full'), 100, 'all are stored once there is room');
};

$node->finish;
done_testing();
