# Secrets can be in files, which are a superuser's to name, and are shown nowhere.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;

# Every secret has "SECRET" in it.
sub secret_file ($name, $contents)
{
	return { file => replace_file(scratch_path($name), $contents) };
}

sub next_request ($sink)
{
	$node->enqueue($sink, 1);
	$node->drain($sink);
	return ($receiver->requests($sink))[-1];
}

my $token = secret_file('token', " SECRET1\n");
my $signing = 'whsec_SECRETAASECRETAASECRETAA';
$node->http_sink(
	'filed', $receiver,
	url => secret_file('url', $receiver->url('filed')),
	bearer_token => $token,
	secret => [secret_file('signing', $signing)],
	headers => { 'X-Key' => secret_file('header', 'SECRET2'), file => 'plain' });
is(
	join('|', @{ next_request('filed')->{headers} }{qw(authorization x-key file)}),
	'Bearer SECRET1|SECRET2|plain',
	'files are read and trimmed, in objects too');
is($receiver->verified('filed', $signing), 1, 'and in lists');
is($node->sql(q{SELECT options::text ~ 'SECRET' FROM saga_outbox.sink_definitions}),
	'f', 'their contents are not stored');

secret_file('token', 'SECRET3');
eventually(
	sub { next_request('filed')->{authorization} },
	'Bearer SECRET3',
	'replacing the file rotates the secret');

my $proxy = Outbox::Receiver->new;
$node->http_sink('proxied', $receiver, proxy => secret_file('proxy', $proxy->url('')));
$node->drain('proxied');
my $dispatcher = $node->await_worker('dispatcher');
secret_file('header', "SECRET4\r\nX-More: SECRET5");
secret_file('proxy', 'SECRET6');
$node->sink_shows('filed', q{last_error ~* 'header'}, 't', 'a bad header in a file is reported');
is(next_request('filed')->{headers}{'x-key'}, 'SECRET2', 'and not used');
$node->sink_shows('proxied', q{last_error ~ 'proxy'}, 't', 'so is a bad proxy');
$node->enqueue('proxied', 1);
$node->drain('proxied');
is($node->await_worker('dispatcher'), $dispatcher, 'which does not end the dispatcher');
secret_file('header', 'SECRET2');

unlink $token->{file};
$node->sink_shows(
	'filed', q{state, last_error ~ 'could not read file'},
	'active|t', 'a missing file is reported');
is(next_request('filed')->{authorization}, 'Bearer SECRET3', 'and the last secret stays in use');
$node->restart;
my $kept = $node->enqueue('filed', 2);
$node->sink_shows('filed', 'state, pending', 'misconfigured|1', 'with none, the sink waits');
secret_file('token', 'SECRET7');
$node->delivery_shows($kept, 'status, attempts', 'delivered|1', 'until the file is back');
$node->sink_shows('filed', 'state', 'active', 'and is active again');

sub altering ($sink, %options)
{
	return sprintf 'SELECT outbox_alter_sink(%s)', $node->literals($sink, \%options);
}

my $locked = secret_file('locked', 'SECRET8');
chmod 0, $locked->{file};
for my $case (
	[{ file => scratch_path('absent') }, qr/could not read file/],
	[$locked, qr/could not read file/],
	[{ file => scratch_path('') }, qr/not a regular file/],
	[secret_file('large', 'SECRET' x 1366), qr/8192 bytes/],
	[secret_file('empty', "\n"), qr/cannot be empty/],
	[secret_file('lines', "SECRET\nSECRET"), qr/bearer_token/],
	[secret_file('zero', "SECRET\0SECRET"), qr/zero byte/])
{
	$node->refuses(altering('filed', bearer_token => $case->[0]), $case->[1],
		"refused: $case->[1]");
}

$node->add_admin('clerk');
$node->http_sink('open', $receiver);
my %oauth =
  (token_url => $receiver->url('token'), client_id => 'SECRET', client_secret => 'SECRET');
for my $options (
	{ bearer_token => $token },
	{ ' Bearer_Token' => { ' FILE' => $token->{file} } },
	{ headers => { a => $token } },
	{ secret => [$token] },
	{ oauth2 => { %oauth, client_secret => $token } },
	{ verify => $token },
	map { +{ $_ => $token->{file} } } qw(ca_file cert_file key_file))
{
	$node->refuses(
		'SET ROLE clerk; ' . altering('open', %$options),
		qr/only a superuser/,
		'only a superuser names a file: ' . join '',
		keys %$options);
}
for my $option (qw(url proxy verify))
{
	$node->refuses(
		'SET ROLE clerk; ' . altering('filed', $option => $receiver->url('{id}')),
		qr/only a superuser/,
		"others cannot send a file's secret elsewhere: $option");
}
$node->sql('SET ROLE clerk; ' . altering('filed', concurrency => 3));
$node->sink_shows('filed', q{options -> 'concurrency'}, 3, 'but can set the options of every sink');

my $absent = Outbox::Receiver->new;
$absent->command('down');
my $url = $absent->url('SECRET?SECRET={id}') =~ s{//}{//SECRET:SECRET\@}r;
my ($port) = $url =~ /:(\d+)/;
my %failing = (
	in_url =>
	  [http => url => $url, verify => $url, secret => $signing, headers => { a => 'SECRET' }],
	basic => [http => url => $absent->url(''), username => 'SECRET', password => 'SECRET'],
	in_proxy => [http => url => $absent->url(''), proxy => $url, key_password => 'SECRET'],
	oauth => [http => url => $absent->url(''), oauth2 => { %oauth, token_url => $url }],
	remote => [
		postgres => conninfo => "host=127.0.0.1 port=$port password=SECRET",
		password => 'SECRET',
		function => 'f']);

for my $sink (sort keys %failing)
{
	$node->sink($sink, @{ $failing{$sink} });
	$node->enqueue($sink, 1);
	$node->sink_shows($sink, 'state', 'down', "$sink is down");
}

my $errors = '';
for my $arguments (
	['new', 'http', { url => "SECRET$url" }],
	['new', 'http', { url => $url, secret => 'SECRET!' }],
	['new', 'http', { url => $url, headers => { a => "SECRET\n" } }],
	['new', 'http', { url => $url, verify => 'SECRET' }],
	['new', 'http', { url => $url, oauth2 => 'SECRET' }],
	['new', 'http', { url => $url, pasword => 'SECRET' }],
	['new', 'htp', { url => $url }],
	['new', 'postgres', { conninfo => 'password=a SECRET' }],
	['in_url', 'http', { url => $url }])
{
	my $call = 'SELECT outbox_create_sink(' . $node->literals(@$arguments) . ')';
	$errors .= ($node->psql('postgres', "\\set VERBOSITY verbose\n$call"))[2];
}
is(scalar(() = $errors =~ /ERROR:/g), 9, 'calls with secrets fail');
unlike($errors, qr/SECRET/, 'no error has a secret');
unlike($node->sql(join '', map { "TABLE saga_outbox.$_;" } qw(sinks deliveries health messages)),
	qr/SECRET/, 'nor has any view or alert');
is(join("\n", grep { /SECRET/ } split /\n/, slurp_file($node->logfile)), '', 'nor has the log');

$node->finish;
done_testing();
