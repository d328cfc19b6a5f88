# Client certificates and an explicit proxy.

use strict;
use warnings;
use experimental 'signatures';

use MIME::Base64;
use Outbox::Files;
use Outbox::Test;

local @ENV{qw(no_proxy NO_PROXY)} = ('*') x 2;
my $node = Outbox::Node->launch;

my ($certificate, $key) = make_certificate('DNS:client', 'sesame');
my ($other_certificate, $other_key) = make_certificate('DNS:other');
my $strict = Outbox::Receiver->new(tls => 'IP:127.0.0.1', client => $certificate);
my %identity = (cert_file => $certificate, key_file => $key, key_password => 'sesame');

sub strict_sink ($name, %options)
{
	$node->http_sink($name, $strict, ca_file => $strict->certificate, %options);
	return $node->enqueue($name, 1);
}

sub is_kept_out ($sink, %options)
{
	strict_sink($sink, %options);
	$node->sink_shows($sink, 'last_error IS NOT NULL, pending', 't|1', "$sink: fails");
	is($strict->count($sink, 'requests'), 0, "$sink: nothing arrives");
	return $node->sql("SELECT outbox_drop_sink('$sink', force => true)");
}

is_kept_out('no_password', %identity, key_password => undef);
is_kept_out('wrong_password', %identity, key_password => 'barley');
strict_sink('known', %identity);
$strict->gets('known', '1', 'a client certificate with an encrypted key');

# That sink's connection is still open, and must not be lent to these.
is_kept_out('anonymous');
is_kept_out('stranger', cert_file => $other_certificate, key_file => $other_key);

my $both = replace_file(scratch_path('both.pem'), slurp_file($certificate) . slurp_file($key));
strict_sink('one_file', cert_file => $both, key_password => 'sesame');
$strict->gets('one_file', '1', 'the key can be in the same file');
$node->refuses(
	qq{SELECT outbox_alter_sink('known', '{"cert_file": null}')},
	qr/needs "cert_file"/,
	'a key alone is refused');

my $plain = Outbox::Receiver->new;
for my $proxy (Outbox::Receiver->new, Outbox::Receiver->new(tls => 'IP:127.0.0.1'))
{
	my $sink = $proxy->url('') =~ s/:.*//r;
	$node->http_sink(
		$sink, $plain,
		proxy => $proxy->url('') =~ s{//}{//ann:p%40w\@}r,
		ca_file => $proxy->certificate);
	$node->enqueue($sink, 1);
	$node->drain($sink);
	is(
		$proxy->command('requests', $plain->url($sink))->[0]{headers}{'proxy-authorization'},
		'Basic ' . encode_base64('ann:p@w', ''),
		"an $sink proxy gets the request and its password, whatever no_proxy says");
	is($plain->count($sink, 'requests'), 0, 'and is not bypassed');
}

my $proxy = Outbox::Receiver->new;
$proxy->command('down');
$strict->rules({ path => '/token', text => '{"access_token": "abc"}' });
strict_sink(
	'tunnelled', %identity,
	proxy => $proxy->url('') =~ s{//}{//ann:pw\@}r,
	oauth2 => { token_url => $strict->url('token'), client_id => 'a', client_secret => 'b' },
	max_attempts => 1);
$node->sink_shows('tunnelled', 'state, dead', 'down|0', 'a proxy that is down is an outage');
is($strict->count('token', 'requests'), 0, 'for the token service too');
$proxy->command('up');
$strict->gets('tunnelled', '1', 'TLS and the client certificate go through a tunnel');
ok(($proxy->requests('tunnels'))[0]{headers}{'proxy-authorization'}, 'the proxy gets its password');
ok(!($strict->requests('tunnelled'))[0]{headers}{'proxy-authorization'}, 'the receiver does not');

$node->refuses(
	q{SELECT outbox_alter_sink('known', '{"proxy": "socks5://127.0.0.1:1"}')},
	qr/option "proxy"/,
	'other kinds of proxy are refused');

$node->finish;
done_testing();
