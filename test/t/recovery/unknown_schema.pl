# A library that meets the schema of an unknown version stops and says what to run, and work that is
# pending goes on after ALTER EXTENSION UPDATE.
#
# The other version is made up. An update to it shows a running library a newer schema. After a
# restart it stands for an older schema under a new library, and is updated to the real version.

use strict;
use warnings;

use Outbox::Test;
use PostgreSQL::Test::Utils qw(append_to_file);

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $real = $node->sql(q{SELECT extversion FROM pg_extension WHERE extname = 'saga_outbox'});
my $advice = qr/schema of version other.*ALTER EXTENSION saga_outbox UPDATE/s;

$ENV{SANDBOX} or die 'this test adds files to the installation, so it needs a sandbox';
my $scripts = $node->config_data('--sharedir') . '/extension/saga_outbox';
append_to_file(
	"$scripts--$real--other.sql",
	'ALTER TABLE saga_outbox.saga_mail RENAME TO letters;
	 CREATE TABLE saga_outbox.saga_mail (unlike text);');
append_to_file(
	"$scripts--other--$real.sql",
	'DROP TABLE saga_outbox.saga_mail;
	 ALTER TABLE saga_outbox.letters RENAME TO saga_mail;');

$node->http_sink('t', $receiver, timeout => '1h');
$node->http_sink('web', $receiver, topics => '{}');
$node->sink('queue', 'pull');
$node->sql('CREATE TABLE orders (id int PRIMARY KEY)');
$node->call('outbox_capture', 'orders', 'order');
$node->sql(
	q{CREATE TABLE stock (id int PRIMARY KEY);
	  SELECT undo_track('stock');
	  CREATE TABLE days (day date) PARTITION BY RANGE (day);
	  CREATE TRIGGER own BEFORE UPDATE ON days FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
	  CREATE TABLE captured (id int PRIMARY KEY) PARTITION BY LIST (id);
	  CREATE TABLE nested PARTITION OF captured FOR VALUES IN (1) PARTITION BY LIST (id);
	  SELECT outbox_capture('captured', 'order');
	  CREATE TABLE tracked (id int PRIMARY KEY) PARTITION BY LIST (id);
	  SELECT undo_track('tracked');
	  CREATE TABLE loose (id int PRIMARY KEY)});
$node->sql_sink('here');
$node->call('outbox_pause', 'here');
$receiver->rules({ fault => 'hang' });
$node->enqueue_range($_, 1, 20, q{'k'}) for qw(t here);
my $id = $node->enqueue('queue', 1);
$node->define('s', [sql_step('a'), signal_step('go'), sql_step('z')]);
my $waiting = $node->start_saga('s');
my $calling = $node->run_steps([http_step('call', timeout => '1h'), sql_step('z')]);
$node->await_step($waiting, 'go');
$receiver->await_count($_, open => 1) for qw(t web/call);

my $session = $node->background_psql('postgres', on_error_stop => 0);
$session->query_safe(q{SELECT outbox_enqueue('t', '21', key => 'k')});

$node->sql(q{ALTER EXTENSION saga_outbox UPDATE TO 'other'});
$session->query("SELECT saga_signal('$waiting', 'go')");
like($session->{stderr}, $advice, 'a session that was using the extension notices the update');
$session->quit;
eventually(sub { $receiver->count('t', 'open') }, 0, 'so does the dispatcher, which stops sending');
eventually(sub { scalar $node->workers('executor') }, 0, 'and its executors leave');

$node->stop;
$receiver->recover;
my $log_start = -s $node->logfile;
$node->start;
$node->wait_for_log($advice, $log_start);
my $dispatcher = $node->await_worker('dispatcher');

my @uses = (
	q{SELECT outbox_enqueue('t', '-1')},
	q{SELECT outbox_enqueue('t', '-1', dedupe_key => 'd', deliver_at => now() + '1h')},
	q{SELECT outbox_enqueue_bytes('t', 'x')},
	q{INSERT INTO orders VALUES (1)},
	q{INSERT INTO stock VALUES (1)},
	(map { "CREATE TABLE part PARTITION OF $_ DEFAULT" } qw(captured nested tracked)),
	q{ALTER TABLE captured ATTACH PARTITION loose DEFAULT},
	q{SELECT * FROM outbox_read()},
	q{SELECT outbox_last_cursor()},
	q{SELECT outbox_wait('t')},
	q{SELECT outbox_activate()},
	q{SELECT * FROM outbox_lease('queue')},
	qq{SELECT outbox_ack('queue', '{$id}')},
	qq{SELECT outbox_nack('queue', '$id')},
	q{SELECT saga_define('n', '[{"name": "a", "action": {"sleep": "1s"}}]')},
	q{SELECT saga_start('s')},
	qq{SELECT saga_signal('$waiting', 'go')},
	qq{SELECT saga_reply('$waiting', 'go', 'action', true)},
	qq{SELECT saga_resolve('$waiting', 'note')},
	(map { "SELECT $_('$waiting')" } qw(saga_wait saga_cancel saga_retry saga_commit undo_join)),
	q{SELECT saga_begin()},
	q{SELECT outbox_prepare('t', '-1', '{"sql": "act"}')},
	q{TABLE saga_outbox.health});
$node->refuses($_, $advice, "on an old schema: $_") for @uses;
is(scalar $node->psql('postgres', $_), 0, "but not: $_")
  for 'CREATE TABLE all_days PARTITION OF days DEFAULT',
  'ALTER TABLE days DETACH PARTITION all_days; ALTER TABLE days ATTACH PARTITION all_days DEFAULT',
  'ALTER TABLE IF EXISTS missing ATTACH PARTITION loose DEFAULT';

is($node->await_worker('dispatcher'), $dispatcher, 'the dispatcher waits, and does not loop');
is($receiver->count('t', 'requests') + $receiver->count('web/call', 'requests'),
	2, 'it sends nothing');
is(scalar(() = slurp_file($node->logfile, $log_start) =~ /LOG: .*does not run on/g),
	1, 'and logs the reason once');
$node->command_ok(['pg_dump', '--file=/dev/null', 'postgres'], 'the database can be dumped');

$node->sql('ALTER EXTENSION saga_outbox UPDATE');
eventually(sub { $receiver->accepted('t') }, "@{[ 1 .. 21 ]}", 'the update alone resumes delivery');
is($node->saga_wait($calling), 'completed', 'a saga with a request in flight goes on');
$node->call('saga_signal', $waiting, 'go');
is($node->saga_wait($waiting) . ' ' . $node->effects($waiting), 'completed a z', 'and one that waits');
$node->call('outbox_resume', 'here');
eventually(sub { $node->handled('here') }, "@{[ 1 .. 20 ]}", 'an SQL sink has its backlog');
$node->becomes(q{SELECT id FROM outbox_lease('queue')}, $id, 'and so has a pull sink');

$node->finish;
done_testing();
