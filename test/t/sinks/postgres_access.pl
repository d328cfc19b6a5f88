# How a postgres sink connects: passwords, TLS, its receipts, and what only a superuser may do.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Relay;
use Outbox::Remote;
use Outbox::Test;

my ($certificate, $key) = make_certificate('DNS:localhost');
my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Remote->launch(
	conf => ['ssl = on', "ssl_cert_file = '$certificate'", "ssl_key_file = '$key'"]);
my $port = $remote->port;
$node->add_admin('clerk');
$remote->sql(q{CREATE ROLE trusted LOGIN IN ROLE shop; CREATE ROLE guest LOGIN PASSWORD 'hunter2'});

my $sinks = 0;

sub creating (%options)
{
	my $name = 'sink_' . ++$sinks;
	return sprintf 'SELECT outbox_create_sink(%s)',
	  $node->literals($name, 'postgres', { $remote->sink_options(%options) }, "{$name}");
}

# These two are about the newest sink.
sub delivers ($name)
{
	$node->enqueue("sink_$sinks", 1);
	return $node->sink_shows("sink_$sinks", 'state, pending', 'active|0', $name);
}

sub is_down ($pattern, $name)
{
	$node->enqueue("sink_$sinks", 1);
	return $node->sink_shows("sink_$sinks", "state, last_error ~ '$pattern'", 'down|t', $name);
}

$node->sql(creating(password => 'wrong', max_attempts => 1));
is_down('password authentication failed', 'a wrong password is an outage');
$node->alter_sink("sink_$sinks",
	password => { file => replace_file(scratch_path('pw'), 'hunter2') });
delivers('until it is right');

$node->sql(
	creating(conninfo => "postgresql://shop:hunter2\@127.0.0.1:$port/postgres", password => undef));
delivers('a URL with a password');

$remote->sql(q{CREATE ROLE spaced LOGIN PASSWORD ' a ' IN ROLE shop});
$node->sql(
	creating(conninfo => $remote->conninfo(q{user=spaced password=' a '}), password => undef));
delivers('a quoted password keeps its spaces');

my $closed = PostgreSQL::Test::Cluster::get_free_port();
$node->sql(creating(conninfo => $remote->conninfo("host=127.0.0.1,127.0.0.1 port=$closed,$port")));
delivers('hosts are tried in turn');

my $silent = Outbox::Relay->new(target => $port);
$silent->command(stall => 0);
my $hosts = 'host=127.0.0.1,127.0.0.1 port=' . $silent->port . ",$port";
$node->sql(creating(conninfo => $remote->conninfo("$hosts connect_timeout=0"), timeout => '4s'));
delivers('a silent one is given up, even with connect_timeout=0');

my $verified = "sslmode=verify-full sslrootcert=$certificate";
$node->sql(creating(conninfo => $remote->conninfo("host=localhost $verified")));
delivers('TLS is verified against the name of the host');
$node->sql(creating(conninfo => $remote->conninfo($verified)));
is_down('does not match host name', 'and fails for another');
$node->sql("SELECT outbox_drop_sink('sink_$sinks', force => true)");

my $socket = $remote->connstr('postgres');
$node->sql(creating(conninfo => $socket, password => undef));
delivers("a superuser's sink can use a socket and no password");
$node->refuses(
	qq{SET ROLE clerk; SELECT outbox_alter_sink('sink_$sinks', '{"function": "other"}')},
	qr/only a superuser/,
	'others cannot point it at another function');
$node->sql(qq{SET ROLE clerk; SELECT outbox_alter_sink('sink_$sinks', '{"concurrency": 1}')});
delivers('but can change the options of every sink');

for my $case (
	['Unix socket', conninfo => $socket],
	['Unix socket', conninfo => 'dbname=postgres'],
	['Unix socket', conninfo => $remote->conninfo('host=127.0.0.1,')],
	['without a password', password => undef],
	['without a password', password => undef, conninfo => $remote->conninfo(q{password=''})],
	map { [$_, conninfo => $remote->conninfo("$_=x")] }
	qw(passfile service sslcert sslkey sslrootcert sslcrl gssencmode krbsrvname))
{
	my ($reason, %options) = @$case;
	$node->refuses(
		'SET ROLE clerk; ' . creating(%options),
		qr/only a superuser.*$reason/,
		"refused to others: $reason");
}
$node->sql('SET ROLE clerk; ' . creating(conninfo => $remote->conninfo('sslmode=require')));
delivers('others can connect with a password');

$node->sql('SET ROLE clerk; ' . creating(conninfo => $remote->conninfo('user=trusted')));
is_down('did not ask for the password', 'if the server asks for it');
$node->alter_sink("sink_$sinks", batch_size => 10);
is($node->outbox_wait("sink_$sinks", '500ms'),
	'f', 'a superuser who tunes the sink vouches for nothing');
$node->alter_sink("sink_$sinks", conninfo => $remote->conninfo('user=trusted'));
delivers('one who sets its connection does');

$node->sql(creating(conninfo => $remote->conninfo('user=guest'), receipts => '"Our receipts"'));
is_down('could not create table.*permission denied', 'a role that cannot create the receipts');
my ($table) = grep { /received_at/ } manual_blocks(
	'databases', 'sql',
	saga_outbox_receipts => '"Our receipts"',
	'ledger.example' => '127.0.0.1');
$remote->sql(qq{$table GRANT SELECT, INSERT, UPDATE ON "Our receipts" TO guest});
delivers("needs only the manual's table and privileges");
$node->ends(
	$node->run_steps([sql_step('a', action => { sink => "sink_$sinks", function => 'act' })]),
	'completed: a:succeeded',
	'for saga steps too');

for my $case ([undef, 'no "function"'], ['missing', 'does not exist'])
{
	$node->sql(creating(function => $case->[0], max_attempts => 1));
	$node->delivery_shows(
		$node->enqueue("sink_$sinks", 1),
		"status, last_error ~ '$case->[1]'",
		'dead|t', "the error names the cause: $case->[1]");
}
$node->refuses(creating($_ => 'f(1); SELECT g'), qr/name/, "$_ is only a name")
  for qw(function receipts);

$node->refuses(
	creating(conninfo => 'postgresql://app:Se@same@localhost/shop'),
	qr/has an @ in a host's name/,
	'the end of a password is not taken for a host, which errors would show');

$_->finish for $node, $remote;
done_testing();
