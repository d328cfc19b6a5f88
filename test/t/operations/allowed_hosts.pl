# saga_outbox.allowed_hosts narrows where sinks connect. Every host here is this machine.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Remote;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Remote->launch;
my $receiver = Outbox::Receiver->new;

sub named ($text) { return $text =~ s/127\.0\.0\.1/localhost/r; }

sub allow ($list)
{
	my $old = $node->sync;
	$node->reconfigure('saga_outbox.allowed_hosts', $list);
	return $node->await_worker('dispatcher', $old);
}

# The URL of each has the name localhost; what the sink is named for has the address.
my %options = (
	url => { url => $receiver->url('url') },
	proxy => { proxy => $receiver->url('') },
	behind_proxy => { proxy => named($receiver->url('')), url => $receiver->url('behind_proxy') },
	token => { oauth2 => { token_url => $receiver->url('t'), client_id => 1, client_secret => 2 } }
);
my @sinks = (sort(keys %options), 'remote');
$receiver->rules({ path => '/t', text => '{"access_token": "abc"}' });
for my $sink ('named', keys %options)
{
	$node->http_sink(
		$sink, $receiver,
		url => named($receiver->url($sink)),
		topics => '{t}',
		%{ $options{$sink} // {} });
}
$node->sink('remote', 'postgres', $remote->sink_options(topics => '{t}'));
$node->http_sink(
	'verify', $receiver,
	url => named($receiver->url('verify')),
	verify => $receiver->url('{id}'));
$node->enqueue('t', 1);
$node->drain($_) for @sinks;

allow('other, LOCAL*');
$node->enqueue('t', 2);
$receiver->gets('named', '1 2', 'a name that matches is allowed');
$node->sink_shows(
	$_, q{last_error ~ 'allowed_hosts', delivered, pending},
	't|1|1', "$_: another is refused, though it was connected") for @sinks;
$receiver->rules({ path => '/verify', status => 500 });
$node->enqueue('verify', 1);
$node->sink_shows('verify', q{last_error ~ 'verify.*allowed_hosts'}, 't', 'so is a question');
is($receiver->count('questions', 'requests'), 0, 'which is not asked');

for my $kind ([http => { url => $receiver->url('') }], [postgres => { $remote->sink_options }])
{
	$node->refuses(
		'SELECT outbox_create_sink(' . $node->literals('new', @$kind) . ')',
		qr/allowed_hosts/,
		"a new $kind->[0] sink is refused at once");
}

allow('127.0.0.2/31');
$node->enqueue('t', 3);
$node->sink_shows(
	'named', q{state, last_error ~ 'allowed_hosts'},
	'down|t', 'a name that resolves outside the listed network is refused');

$receiver->rules({ path => '/t', text => '{"access_token": "abc"}' });
allow('127.0.0.0/8');
$receiver->gets('named', '1 2 3', 'and inside it, allowed');
$node->sink_shows($_, 'state, delivered', 'active|3', "$_: nothing was lost")
  for grep { $_ ne 'proxy' } @sinks;
$node->sink_shows('proxy', 'state', 'misconfigured', 'behind a proxy a name is not resolved');

$node->sql(q{ALTER DATABASE postgres SET saga_outbox.allowed_hosts = 'other'});
wait_until(
	'the setting of the database counts',
	sub {
		$node->enqueue('t', 4);
		$node->sql(q{SELECT state FROM saga_outbox.sinks WHERE name = 'url'}) eq 'down';
	});

$node->add_admin('clerk');
$node->sql('ALTER DATABASE postgres OWNER TO clerk');
$node->refuses(
	q{SET ROLE clerk; ALTER DATABASE postgres SET saga_outbox.allowed_hosts = ''},
	qr/permission denied/,
	'the owner of a database cannot widen the list');
$node->refuses(q{ALTER SYSTEM SET saga_outbox.allowed_hosts = '127.0.0.0/33'},
	qr/allowed_hosts/, 'a malformed list is refused');

$_->finish for $node, $remote;
done_testing();
