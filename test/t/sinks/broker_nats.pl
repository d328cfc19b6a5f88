# The nats driver, against nats-server.
# Needs: /usr/sbin/nats-server:nats-server

use strict;
use warnings;
use experimental 'signatures';

use Digest::MD5 qw(md5_hex);
use Outbox::Broker::Nats;
use Outbox::Conformance;
use Outbox::Test;

my $broker = Outbox::Broker::Nats->new;

# The server searches the headers' bytes for its orders.
sub hidden_orders ($node)
{
	$broker->create('kept', allow_rollup_hdrs => \1);
	$broker->sink($node, 'kept');
	my @disguises = (
		[],
		[key => 'Nats-Rollup: all'],
		[headers => '{"note": "see Nats-Rollup: all"}'],
		[headers => '{"X-Nats-Rollup": "all"}'],
		[key => 'Nats-fan: 7']);
	for my $n (keys @disguises)
	{
		$node->enqueue('kept', "$n", @{ $disguises[$n] });
		$node->drain('kept');
	}
	my ($info) = $broker->ask('STREAM.INFO.' . md5_hex('kept'), '');
	is($info->{state}{messages}, 5, 'no key or header purges the stream') or return;
	return is(($broker->fetch('kept'))[-1]{headers}{'outbox-key'}, 'Nats-fan: 7', 'other text stays');
}

sub refusals ($node)
{
	$broker->create('small', max_msg_size => 10);
	$broker->sink($node, $_) for qw(small forbidden);
	$node->enqueue($_, '1') for qw(small forbidden);
	fails_with('small', 'size exceeds', "the stream's own error is shown");
	return fails_with('forbidden', 'Permissions Violation',
		'so is a subject that the user may not use');
}

# These servers have no JetStream, so "no stream" shows that the login has worked.
sub logs_in ($node, $arguments, $option, %values)
{
	my $port = $broker->free_port;
	my %errors = (right => 'no stream', wrong => 'Authorization Violation');
	$broker->spawn($port, qw(nats-server -a 127.0.0.1), -p => $port, @$arguments);
	for my $name (qw(right wrong))
	{
		$broker->sink(
			$node, $name,
			url => "127.0.0.1:$port",
			username => undef,
			password => undef,
			$option => $values{$name} =~ s/PORT/$port/r);
		$node->enqueue($name, '1');
		fails_with($name, $errors{$name}, "the $name $option");
	}
	return;
}

sub token ($node)
{
	my $token = 'Sesame "\\';
	return logs_in($node, ['--auth', $token], 'token', right => $token, wrong => 'Barley');
}

sub token_in_url ($node)
{
	return logs_in(
		$node, [qw(--auth Se@same)], 'url',
		right => 'nats://Se%40same@127.0.0.1:PORT',
		wrong => 'nats://Barley@127.0.0.1:PORT');
}

sub credentials_file ($node)
{
	PostgreSQL::Test::Utils::system_or_bail('node', 'test/lib/nats_accounts.js', $broker->file(''));
	return logs_in($node, [-c => 'operator.conf'],
		'credentials_file', map { $_ => $broker->file("$_.creds") } qw(right wrong));
}

sub tls_first_proxy ($node)
{
	my %files = (ca => 'ca.pem', cert => 'server.pem', key => 'server.key');
	my $proxy = Outbox::Relay->new(
		target => $broker->{port},
		tls => { map { $_ => $broker->file($files{$_}) } keys %files });
	$broker->create('proxied');
	$broker->sink($node, 'proxied', url => 'localhost:' . $proxy->port, $broker->client_certificate);
	$node->enqueue('proxied', '1');
	return $node->sink_shows('proxied', 'delivered', 1, 'it delivers');
}

# These servers have no JetStream either.
sub handshake_first ($node)
{
	plan skip_all => 'nats-server is older than 2.10' if !$broker->is_at_least_2_10;
	for my $setting (qw(true auto false))
	{
		my $port = $broker->free_port;
		my $config = $broker->write_file("$setting.conf", <<~"END");
			listen: 127.0.0.1:$port
			tls { cert_file: server.pem, key_file: server.key, timeout: 60, handshake_first: $setting }
			END
		$broker->spawn($port, 'nats-server', -c => $config);
		$broker->sink($node, $setting, url => "localhost:$port", ca_file => $broker->file('ca.pem'));
		$node->enqueue($setting, '1');
		fails_with($setting, 'no stream', "it connects with handshake_first: $setting");
	}
	return;
}

sub no_tls ($node)
{
	my $port = $broker->free_port;
	$broker->spawn($port, qw(nats-server -a 127.0.0.1), -p => $port);
	$broker->sink($node, 'clear', url => "tls://localhost:$port");
	$node->enqueue('clear', '1');
	return fails_with('clear', 'does not offer TLS', 'it is refused');
}

conforms(
	$broker,
	'hidden orders' => \&hidden_orders,
	refusals => \&refusals,
	'a server without TLS' => \&no_tls,
	handshake_first => \&handshake_first,
	'a proxy that ends TLS' => \&tls_first_proxy,
	'a token' => \&token,
	'a token in the URL' => \&token_in_url,
	'a credentials file' => \&credentials_file);
