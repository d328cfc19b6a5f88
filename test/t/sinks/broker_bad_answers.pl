# Answers that would cost a driver its stack, its thread or the server's memory. The test is the peer.

use strict;
use warnings;
use experimental 'signatures';

use IO::Socket::INET;
use Outbox::Test;

local $SIG{PIPE} = 'IGNORE';
my $node = Outbox::Node->launch;

# Returns what the driver has sent by the time it hangs up. A greeting goes before its first line.
sub answers ($kind, $bytes, $error, $greeting = '')
{
	my $listener = IO::Socket::INET->new(
		LocalAddr => '127.0.0.1',
		Listen => 8,
		Timeout => $PostgreSQL::Test::Utils::timeout_default) or die "could not listen: $!";
	my $address = '127.0.0.1:' . $listener->sockport;
	my %options =
	  $kind eq 'postgres'
	  ? (conninfo => "postgresql://$address?sslmode=disable&gssencmode=disable", function => 'f')
	  : (url => $address, username => 'shop');
	$node->sink($kind, $kind, %options, timeout => '1h');
	$node->enqueue($kind, '1');

	my $driver = $listener->accept or die 'no driver came';
	$driver->sockopt(SO_RCVTIMEO, pack 'l!l!', $PostgreSQL::Test::Utils::timeout_default, 0);
	print {$driver} $greeting;
	readline $driver if $greeting;
	print {$driver} $bytes;
	my $sent = do { local $/ = undef; readline $driver };
	$node->sink_shows($kind, "last_error ~ '$error'", 't', "$kind: $error");
	$node->sql("SELECT outbox_drop_sink('$kind', force => true)");
	return $sent // '';
}

answers(redis => "*2000000000\r\n", 'not in the Redis protocol');

# A well-formed connection.start, with arrays in arrays among the server's properties.
my $nested = join '', map { 'A' . pack 'N', 5 * $_ } reverse 0 .. 26_000;
my $start = pack 'nn CC N/a N/a N/a', 10, 10, 0, 9, "\1x$nested", 'PLAIN', 'en_US';
answers(amqp => pack('C n N/a C', 1, 0, $start, 0xce), 'not in the AMQP');

my $info = qq(INFO {"headers":true,"max_payload":1024}\r\n);
my $sent = answers(nats => "PING\r\n" x 200_000 . "-ERR enough\r\n", 'enough', $info);
my $pongs = () = $sent =~ /PONG/g;
ok($pongs >= 1 && $pongs < 10_000, 'a flood of PINGs does not pile up as many PONGs') or diag $pongs;

# AuthenticationOk and ReadyForQuery, then nothing: a pooler with no server to give does that.
answers(postgres => pack('a NN a N a', 'R', 8, 0, 'Z', 5, 'I'), 'did not answer after the login');

$node->finish;
done_testing();
