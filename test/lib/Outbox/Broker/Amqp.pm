# RabbitMQ. A destination is a durable queue, made and read through the management API.
package Outbox::Broker::Amqp;

use strict;
use warnings;
use experimental 'signatures';
use parent 'Outbox::Broker';

use HTTP::Tiny;
use JSON::PP;
use MIME::Base64;
use PostgreSQL::Test::Utils;

# Text stays in UTF-8 bytes, as it does in the other brokers.
my $json = JSON::PP->new;

sub kind ($self) { return 'amqp'; }

sub destination_option ($self) { return 'routing_key'; }

sub traits ($self)
{
	return (
		example => 'order.paid',
		missing => 'NO_ROUTE',
		denied => 'ACCESS_REFUSED',
		oversized => 'larger than configured max size',
		reserved_header => 'BCC',
		refused_topics => ['amq.rabbitmq.reply-to.x']);
}

sub _configure ($self)
{
	$self->{$_} = $self->free_port for qw(http_port epmd_port cluster_port);
	$self->write_file('plugins', '[rabbitmq_management, rabbitmq_auth_mechanism_ssl].');
	$self->write_file('environment', '');
	return $self->write_file('rabbitmq.conf', <<~"END");
		listeners.tcp.1 = 127.0.0.1:$self->{port}
		listeners.ssl.1 = 127.0.0.1:$self->{tls_port}
		management.tcp.ip = 127.0.0.1
		management.tcp.port = $self->{http_port}
		ssl_options.cacertfile = $self->{dir}/ca.pem
		ssl_options.certfile = $self->{dir}/server.pem
		ssl_options.keyfile = $self->{dir}/server.key
		ssl_options.verify = verify_peer
		ssl_options.fail_if_no_peer_cert = true
		ssl_cert_login_from = common_name
		auth_mechanisms.1 = PLAIN
		auth_mechanisms.2 = EXTERNAL
		default_user = shop
		default_pass = ${\ $self->password}
		max_message_size = 1100000
		END
}

# Erlang would otherwise start its port mapper as a daemon, and listen on every interface.
sub start ($self)
{
	$self->_configure if !$self->{epmd};
	local %ENV = (
		PATH => "/usr/lib/rabbitmq/bin:$ENV{PATH}",
		HOME => $self->{dir},
		LANG => 'C.UTF-8',
		ERL_EPMD_ADDRESS => '127.0.0.1',
		ERL_EPMD_PORT => $self->{epmd_port},
		RABBITMQ_ALLOW_INPUT => 1,    # so that the script execs the server
		RABBITMQ_CONF_ENV_FILE => $self->file('environment'),
		RABBITMQ_CONFIG_FILE => $self->file('rabbitmq.conf'),
		RABBITMQ_ADVANCED_CONFIG_FILE => $self->file('none.config'),
		RABBITMQ_DIST_PORT => $self->{cluster_port},
		RABBITMQ_ENABLED_PLUGINS_FILE => $self->file('plugins'),
		RABBITMQ_LOG_BASE => $self->{dir},
		RABBITMQ_LOGS => '-',
		RABBITMQ_MNESIA_BASE => $self->file('data'),
		RABBITMQ_NODENAME => 'rabbit@localhost',

		# Several schedulers spin while they wait for each other, for minutes on a busy machine.
		RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS => '-noinput +S 1:1 +SDcpu 1:1 +SDio 2 +stbt u '
		  . '+sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}');
	local $PostgreSQL::Test::Utils::timeout_default = 3 * $PostgreSQL::Test::Utils::timeout_default;
	$self->{epmd} //= $self->spawn($self->{epmd_port}, 'epmd');
	return $self->{pid} = $self->spawn($self->{tls_port}, 'rabbitmq-server');
}

# The broker raises its disk alarm while less than this many bytes are free.
sub set_disk_free_limit ($self, $bytes)
{
	local @ENV{qw(HOME ERL_EPMD_PORT)} = @$self{qw(dir epmd_port)};
	return system_or_bail(
		qw(erl -noinput +S 1:1 -sname control@localhost -start_epmd false -dist_listen false -eval),
		"ok = rpc:call(rabbit\@localhost, rabbit_disk_monitor, set_disk_free_limit, [$bytes]), halt().");
}

sub api ($self, $method, $path, $body)
{
	my $url = "http://127.0.0.1:$self->{http_port}/api/" . join '/',
	  map { s/(\W)/sprintf '%%%02X', ord $1/ager } @$path;
	my $headers = { authorization => 'Basic ' . encode_base64('shop:' . $self->password, '') };
	my $answer = HTTP::Tiny->new(http_proxy => undef, proxy => undef)
	  ->request($method, $url, { headers => $headers, content => $json->encode($body) });
	die "$url: $answer->{status} $answer->{content}" if !$answer->{success};
	return $answer->{content} && $json->decode($answer->{content});
}

sub create ($self, $queue, %arguments)
{
	$self->api(PUT => ['queues', '/', $queue], { durable => \1, arguments => \%arguments });
	return $self->api(POST => [qw(bindings / e amq.topic q), $queue], { routing_key => $queue });
}

sub fetch ($self, $queue)
{
	my $taken = $self->api(
		POST => ['queues', '/', $queue, 'get'],
		{ count => 100_000, ackmode => 'ack_requeue_false', encoding => 'base64' });
	push @{ $self->{kept}{$queue} },
	  map { +{ %{ $_->{properties} }, body => decode_base64($_->{payload}) } } @$taken;
	return @{ $self->{kept}{$queue} };
}

1;
