# The update on a server that does not preload the library, and is busy.

use strict;
use warnings;

use File::Copy qw(copy);
use Outbox::Released;
use Outbox::Test;

my ($released) = released_library() =~ /'(.*):/;
my $libraries = PostgreSQL::Test::Utils::tempdir();
copy("$released/saga_outbox.so", $libraries) or die $!;

my $node = Outbox::Coordinator->launch(preload => 0, extension => 0,
	conf => [ "dynamic_library_path = '$libraries:\$libdir'", 'wal_writer_delay = 10s', 'autovacuum = off' ]);
my $receiver = Outbox::Receiver->new;
my $update = 'ALTER EXTENSION saga_outbox UPDATE';

$node->sql(
	q{CREATE EXTENSION saga_outbox VERSION '0.1.0';
	CREATE TABLE orders (id serial PRIMARY KEY); SELECT outbox_capture('orders', 'order');
	CREATE ROLE app; SELECT saga_outbox.grant_access('app', 'admin')});
$node->http_sink('t', $receiver);
$node->enqueue('t', 1);
$node->drain('t');

# From here on new sessions load the new library, while the dispatcher runs the old one.
unlink "$libraries/saga_outbox.so" or die $!;
is( $node->sql(
		q{SET synchronous_commit = off; BEGIN; SELECT FROM outbox_enqueue('t', '2');
		SELECT pg_current_wal_insert_lsn() AS written \gset
		COMMIT; SELECT pg_current_wal_flush_lsn() > :'written'}) =~ s/\s//gr,
	't', 'a commit is flushed while the old dispatcher cannot be told that it is asynchronous');
$node->refuses("BEGIN; $update", 'Restart the server', 'the update is refused until the restart');
$node->restart;

# A vacuum takes this lock, and may keep it for hours.
my $vacuum = $node->session;
$vacuum->query_safe('BEGIN; LOCK orders IN SHARE UPDATE EXCLUSIVE MODE');
my $updater = $node->session;
$updater->query_until(qr/started/, "BEGIN;\n\\echo started\n$update;\n");
wait_until('the update waits',
	sub { $node->sql(q{SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted}) });
is(scalar $node->psql('postgres', q{SET lock_timeout = '5s'; INSERT INTO orders DEFAULT VALUES}),
	0, 'the business goes on while the update waits for the vacuum of a captured table');
$vacuum->quit;
$updater->query_safe('ROLLBACK');
$updater->quit;

# So many transactions take our locks in opposite orders that some always hold each and want the other.
my @writes = (q{SELECT outbox_enqueue('during', '1');}, q{SELECT saga_begin(timeout => '1h');});
my @scripts = map { $node->basedir . "/script_$_" } 0, 1;
PostgreSQL::Test::Utils::append_to_file($scripts[$_],
	"\\set pause random(5, 40)\nBEGIN;\n$writes[$_]\n\\sleep :pause ms\n$writes[1 - $_]\nCOMMIT;\n") for 0, 1;
my $load = IPC::Run::start([ qw(pgbench --no-vacuum --client=16 --time=600), (map { "--file=$_" } @scripts), $node->connstr('postgres') ],
	'>', \my $report, '2>&1');
wait_until('the load runs', sub { $node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 'during'}) });
is(($node->psql('postgres', $update))[2], '', 'the update gets through a steady load');
$load->kill_kill;
unlike($report, qr/error|abort/i, 'in which no transaction fails');
$node->enqueue('t', 3);
$node->drain('t');
is($receiver->accepted_set('t'), '1 2 3', 'and every message is delivered');

my $dump = $node->basedir . '/dump';
my $rights = q{SELECT string_agg(identity, ' ' ORDER BY identity) FROM saga_outbox.members, aclexplode(acl) WHERE grantee = 'app'::regrole};
my $granted = $node->sql($rights);
$node->command_ok([ 'pg_dump', '--schema-only', "--file=$dump", 'postgres' ], 'the updated database is dumped');
$node->sql('CREATE DATABASE restored');
$node->use_database('restored')->sql(slurp_file($dump));
like($granted, qr/outbox_adopt/, 'a role has gained the new functions');
is($node->sql($rights), $granted, 'and a restore keeps all its grants');

$node->finish;
done_testing();
