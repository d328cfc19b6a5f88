# A destination is a subscriber's persistent session, for which the broker queues.
package Outbox::Broker::Mqtt;

use strict;
use warnings;
use experimental 'signatures';
use parent 'Outbox::Broker';

use Digest::MD5 qw(md5_hex);
use JSON::PP;
use PostgreSQL::Test::Utils;

sub kind ($self) { return 'mqtt'; }

sub destination_option ($self) { return 'topic'; }

sub traits ($self)
{
	return (
		example => 'shop/order.paid',
		missing => 'No matching subscribers',
		denied => 'Not authorized',
		oversized => 'maximum packet size',
		refused_topics => ['plus+hash#', '$SYS.x']);
}

sub start ($self)
{
	system_or_bail(qw(mosquitto_passwd -c -b), $self->file('users'), 'shop', $self->password);
	$self->write_file('rules', "user shop\ntopic deny forbidden\ntopic #\n");
	my $config = $self->write_file('mosquitto.conf', <<~"END");
		password_file users
		acl_file rules
		persistence true
		${\ ($self->{queue_limit} // 'max_queued_messages 100000')}
		max_packet_size 1100000
		set_tcp_nodelay true
		listener $self->{port} 127.0.0.1
		listener $self->{tls_port} 127.0.0.1
		cafile ca.pem
		certfile server.pem
		keyfile server.key
		require_certificate true
		END
	return $self->{pid} = $self->spawn($self->{tls_port}, 'mosquitto', -c => $config);
}

# It saves its sessions only when it is stopped in good order.
sub stop_signal ($self) { return 'TERM'; }

sub _client ($self, $program, @arguments)
{
	return (
		$program, qw(-h 127.0.0.1 -V 5 -q 1 -u shop),
		-P => $self->password,
		-p => $self->{port},
		@arguments);
}

sub _subscriber ($self, $topic, @arguments)
{
	my $name = md5_hex($topic);
	return $self->_client('mosquitto_sub', '-c', -i => $name, '-t' => $topic, '-t' => $name,
		@arguments);
}

sub create ($self, $topic) { return system_or_bail($self->_subscriber($topic, '-E')); }

sub _message ($line)
{
	my ($hex, $json) = split / /, $line, 2;
	my $properties = JSON::PP->new->decode($json)->{properties};
	return {
		body => pack('H*', $hex),
		headers => $properties->{'user-properties'} // {},
		content_type => $properties->{'content-type'}
	};
}

# Reads up to a marker that is queued behind what is there.
sub fetch ($self, $topic)
{
	my $marker = 'marker ' . ++$self->{markers};
	my $kept = $self->{kept}{$topic} //= [];
	system_or_bail($self->_client('mosquitto_pub', '-t' => md5_hex($topic), -m => $marker));

	my @command =
	  $self->_subscriber($topic, -F => '%x %j', -W => $PostgreSQL::Test::Utils::timeout_default);
	my $pid = open my $lines, '-|', @command or die "could not run mosquitto_sub: $!";
	while ((my $message = _message(readline($lines) // die 'no marker came'))->{body} ne $marker)
	{
		push @$kept, $message if $message->{body} !~ /^marker /;
	}
	kill 'KILL', $pid;
	close $lines;
	return @$kept;
}

1;
