package Outbox::Broker::Nats;

use strict;
use warnings;
use experimental 'signatures';
use parent 'Outbox::Broker';

use Digest::MD5 qw(md5_hex);
use IO::Socket::INET;
use JSON::PP;
use MIME::Base64;

sub kind ($self) { return 'nats'; }

sub destination_option ($self) { return 'subject'; }

sub traits ($self)
{
	return (
		example => 'shop.order.paid',
		missing => 'no stream takes the subject',
		denied => 'Authorization Violation',
		oversized => 'max_payload',
		reserved_header => 'Nats-Rollup',
		refused_topics => ['two words', 'more.>', '$SYS.x', '__consumer_offsets', 'a..b']);
}

# One port serves both, with and without TLS.
sub start ($self)
{
	$self->{tls_port} = $self->{port};
	my $config = $self->write_file('nats.conf', <<~"END");
		listen: 127.0.0.1:$self->{port}
		jetstream { store_dir: "$self->{dir}", max_file_store: 1G }
		allow_non_tls: true
		tls { cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true, timeout: 60 }
		authorization {
		  timeout: 60
		  users: [{ user: shop, password: "${\ $self->password}", permissions: { publish: { deny: forbidden } } }]
		}
		END
	return $self->{pid} = $self->spawn($self->{port}, 'nats-server', -c => $config);
}

sub is_at_least_2_10 ($self)
{
	my ($major, $minor) = readline($self->dial($self->{port})) =~ /"version":"(\d+)\.(\d+)/;
	return $major > 2 || $minor >= 10;
}

# Three servers with no logins. The result stands for the first.
sub cluster ($class)
{
	my $self = bless { dir => PostgreSQL::Test::Utils::tempdir_short() }, $class;
	my @routes = map { 'nats://127.0.0.1:' . $self->free_port } 1 .. 3;
	for my $n (reverse keys @routes)
	{
		$self->{port} = $self->free_port;
		$self->spawn(
			$self->{port},
			qw(nats-server -js -a 127.0.0.1 --cluster_name test),
			-p => $self->{port},
			-n => "server$n",
			-sd => $self->file("store$n"),
			'--cluster' => $routes[$n],
			'--routes' => join(',', @routes));
	}
	return $self;
}

sub stop_signal ($self) { return 'INT'; }

# Makes a request of the JetStream API for each body, and returns the answers.
sub ask ($self, $subject, @bodies)
{
	my $socket = $self->dial($self->{port});
	my $login = encode_json({ user => 'shop', pass => $self->password, verbose => \0 });
	my @answers;

	$socket->sockopt(SO_RCVTIMEO, pack 'l!l!', $self->{patience}, 0) if $self->{patience};
	readline $socket;
	print {$socket} "CONNECT $login\r\nSUB answers 1\r\n";
	for my $body (@bodies)
	{
		my $line;
		print {$socket} "PUB \$JS.API.$subject answers " . length($body) . "\r\n$body\r\n";
		until (($line = readline($socket) // die 'NATS has hung up') =~ /^MSG/)
		{
			print {$socket} "PONG\r\n" if $line =~ /^PING/;
		}
		push @answers, decode_json(scalar readline $socket);
		die $answers[-1]{error}{description} if $answers[-1]{error};
	}
	return @answers;
}

sub create ($self, $subject, %settings)
{
	my $name = md5_hex($subject);
	return $self->ask("STREAM.CREATE.$name",
		JSON::PP->new->encode({ name => $name, subjects => [$subject], %settings }));
}

sub _message ($stored)
{
	return {
		body => decode_base64($stored->{data} // ''),
		headers => { decode_base64($stored->{hdrs}) =~ /^([^:\r]+): ?(.*)\r$/mg }
	};
}

sub fetch ($self, $subject)
{
	my $name = md5_hex($subject);
	my ($info) = $self->ask("STREAM.INFO.$name", '');
	return
	  map { _message($_->{message}) }
	  $self->ask("STREAM.MSG.GET.$name", map { qq({"seq": $_}) } 1 .. $info->{state}{last_seq});
}

1;
