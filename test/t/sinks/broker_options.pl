# The options that all brokers have, and a driver that is not installed.

use strict;
use warnings;

use Outbox::Test;
use PostgreSQL::Test::Utils qw(system_or_bail);

my $node = Outbox::Node->launch;
my $dir = PostgreSQL::Test::Utils::tempdir_short();
system_or_bail(qw(openssl genpkey -algorithm ed25519 -aes256 -pass pass:secret -out),
	"$dir/key.pem");

my $many = join ',', ('localhost') x 17;
for my $case (
	['{}', 'exactly one of the options'],
	['{"url": "localhost", "brokers": "localhost"}', 'exactly one of the options'],
	['{"url": "http://localhost"}', 'redis:// or rediss://'],
	['{"url": "localhost,"}', 'well-formed URL'],
	['{"url": "localhost:99999"}', 'well-formed URL'],
	['{"url": [{"host": "localhost"}]}', 'well-formed URL'],
	['{"url": "redis://localhost?ssl=true"}', 'cannot have a query'],
	['{"url": []}', 'list of hosts is empty'],
	[qq({"url": "$many"}), 'at most 16 hosts'],
	['{"url": "localhost", "topic": "t"}', 'unknown option "topic"'],
	[qq({"url": "localhost", "key_file": "$dir/key.pem"}), 'needs "cert_file"'],
	[qq({"url": "localhost", "cert_file": "$dir/key.pem"}), 'is encrypted'])
{
	my ($options, $error) = @$case;
	$node->refuses("SELECT outbox_create_sink('x', 'redis', '$options')", $error, $error);
}
for my $property (
	'"security.protocol": "sasl_plaintext"',
	'"enable.ssl.certificate.verification": false',
	'"ssl.endpoint.identification.algorithm": "none"')
{
	$node->refuses(
		qq{SELECT outbox_create_sink('x', 'kafka', '{"url": "kafkas://localhost", "properties": {$property}}')},
		'cannot', "TLS is not undone by $property");
}
$node->finish;

# Other tests run meanwhile, so the module goes missing from a copy of the installation.
my %path = map { $_ => $node->config_data("--$_") } qw(bindir pkglibdir sharedir);
system_or_bail(qw(cp -R -P --link --parents), $path{bindir}, $dir);
my ($moved) = PostgreSQL::Test::Utils::run_command(["$dir$path{bindir}/pg_config", '--pkglibdir']);
SKIP:
{
	skip 'this PostgreSQL cannot be moved', 1 if $moved !~ /^\Q$dir\E/;
	system_or_bail(qw(cp -R -P --link --parents), @path{qw(pkglibdir sharedir)}, $dir);
	unlink "$moved/saga_outbox_kafka.so" or die "could not remove the module: $!";

	local $ENV{PATH} = "$dir$path{bindir}:$ENV{PATH}";
	$node->start;
	skip 'a wrapper starts the original server', 1
	  if $node->sql("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'") ne $moved;
	$node->refuses(
		q{SELECT outbox_create_sink('x', 'kafka', '{"brokers": "localhost"}')},
		'kafka driver is not installed.*librdkafka-dev',
		'a missing module is named with its package');
}
$node->stop;

done_testing();
