# Whatever an operator runs on the extension's tables under load has no effect on the promises.
# Needs: /usr/lib/postgresql/15/bin/pg_repack:postgresql-15-repack

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;
use PostgreSQL::Test::Utils qw(append_to_file);

my $node = Outbox::Coordinator->launch;
my $script = $node->basedir . '/business.pgbench';

$node->sql_sink('t');
$node->sql(
	q{CREATE TABLE orders (id serial PRIMARY KEY, saga uuid); CREATE TABLE stop ();
	CREATE TABLE stock (id int PRIMARY KEY, n int); SELECT undo_track('stock')});
$node->define('s', [ auto_step('a'), sql_step('b') ]);

# Every second saga is rolled back from its images.  A client leaves, with an error, when told to.
append_to_file($script, <<'SCRIPT');
SELECT 1 / (1 - count(*)) FROM stop;
BEGIN;
INSERT INTO orders DEFAULT VALUES RETURNING id \gset
SELECT outbox_enqueue('t', to_jsonb(:id), key => 'k' || :client_id), outbox_enqueue('t', to_jsonb(-:id), deliver_at => now() + '20ms');
UPDATE orders SET saga = saga_start('s', jsonb_build_object(
	'a', 'INSERT INTO public.stock VALUES (' || id || ')', 'b', CASE WHEN id % 2 = 0 THEN 'SELECT public.fail()' ELSE '' END), id::text) WHERE id = :id;
COMMIT;
SCRIPT

sub orders () { return $node->sql('SELECT count(*) FROM orders'); }

sub under_load ($name, $maintain)
{
	my $before = orders();
	my $load = IPC::Run::start(
		[ qw(pgbench --no-vacuum --client=4 --rate=300 --time=600), "--file=$script", $node->connstr('postgres') ],
		'>', \my $report, '2>&1');
	wait_until('the load runs', sub { orders() > $before + 10 });
	$maintain->();
	$node->sql('INSERT INTO stop DEFAULT VALUES');
	$load->finish;
	$node->sql('DELETE FROM stop');
	is_deeply([ grep { !/division by zero/ } $report =~ /ERROR: .*/g ], [], "$name: no transaction fails");

	my $count = orders();
	$node->becomes('SELECT count(*), count(DISTINCT value) FROM handled', join('|', (2 * $count) x 2), "$name: each message runs once");
	$node->becomes(
		q{SELECT count(*) FROM orders o JOIN saga_outbox.sagas s ON s.id = saga_find('s', o.id::text) AND s.id = saga
		  LEFT JOIN stock k ON k.id = o.id
		  WHERE (state, k.id IS NULL) = (CASE WHEN o.id % 2 = 0 THEN 'compensated' ELSE 'completed' END, o.id % 2 = 0)},
		$count, "$name: each saga has its key, and ends as it should");
	return is($node->sql(q{SELECT count(*) FROM saga_outbox.undo_log}), 0, "$name: no image is left");
}

sub on_tables ($command)
{
	return $node->sql(
		qq{SELECT format('$command', indrelid::regclass, relname) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		   WHERE relnamespace = 'saga_outbox'::regnamespace AND indisunique \\gexec});
}

under_load('REINDEX CONCURRENTLY', sub { $node->sql('REINDEX SCHEMA CONCURRENTLY saga_outbox') });
under_load('rewriting', sub { on_tables($_) for 'VACUUM FULL %s', 'CLUSTER %s USING %I', 'ALTER TABLE %s SET WITHOUT CLUSTER', 'REINDEX TABLE %s' });
under_load(
	'further indexes',
	sub {
		$node->sql("CREATE INDEX CONCURRENTLY ON saga_outbox.$_")
		  for 'log_0 (topic)', 'log_0 (key) WHERE is_json', 'saga_entries (lower(step))', 'saga_keys (lower(key))',
		  'saga_runs USING brin (started_at)';
	});
is( $node->sql(q{SET enable_seqscan = off; SELECT count(*) FROM saga_outbox.log_0 WHERE key >= 'k' AND is_json}),
	orders(), 'those are kept up to date');

SKIP:
{
	skip 'pg_repack is not installed for this server', 7
	  unless $node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'});
	$node->sql('CREATE EXTENSION pg_repack');
	my $file = q{SELECT pg_relation_filenode('saga_outbox.log_0')};
	my $before = $node->sql($file);
	my @tables = map { "--table=saga_outbox.$_" } qw(log_0 batches scheduled receipts saga_runs saga_entries saga_keys undo_images);
	under_load('pg_repack', sub { $node->command_ok([ 'pg_repack', @tables, '--table=stock', 'postgres' ], 'pg_repack succeeds') });
	isnt($node->sql($file), $before, 'it has rewritten the log');

	# pg_repack's own statements, so that a rollback is sure to fall between its copy and its swap.
	my $gid = $node->sql('SELECT gen_random_uuid()');
	$node->sql(
		qq{SELECT undo_join('$gid') \\; INSERT INTO stock VALUES (0);
		SELECT create_pktype, create_log, create_trigger, enable_trigger FROM repack.tables WHERE relid = 'stock'::regclass \\gexec
		SELECT undo_rollback('$gid')});
	is($node->sql("SELECT pk FROM repack.log_" . $node->sql(q{SELECT 'stock'::regclass::oid})), '(0)', 'it sees rows being put back');
}

# REINDEX locks the table against writers first, and its indexes one by one afterwards.
my $gid = $node->sql('SELECT gen_random_uuid()');
my $operator = $node->session;
$node->sql("SELECT undo_join('$gid') \\; INSERT INTO stock VALUES (-1)");
$operator->query_safe('BEGIN; LOCK saga_outbox.undo_images IN SHARE MODE');
my $commit = IPC::Run::start([ 'psql', '-X', "--command=SELECT undo_commit('$gid')", $node->connstr('postgres') ], '>', \my $ignored);
wait_until('the commit waits', sub { $node->sql(q{SELECT count(*) FROM pg_locks WHERE relation = 'saga_outbox.undo_images'::regclass AND NOT granted}) });
is($node->sql(q{SELECT count(*) FROM pg_locks WHERE relation = 'saga_outbox.undo_images_pkey'::regclass}), 0, 'who waits for REINDEX holds no index');
$operator->query_safe('REINDEX TABLE saga_outbox.undo_images; COMMIT');
$operator->quit;
ok($commit->finish, 'so the two do not deadlock');

my $before_row = 'TRIGGER t BEFORE UPDATE ON saga_outbox.log_0 FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()';
$node->refuses($_, 'belongs to extension saga_outbox', "refused: $_")
  for "CREATE $before_row",
  map { "ALTER TABLE saga_outbox.log_0 $_" } 'ADD extra int', 'DROP key CASCADE', 'SET UNLOGGED', 'RENAME TO x',
  'RENAME key TO x', 'SET SCHEMA public';

# Event triggers can be turned off.
my $unguarded = 'BEGIN; ALTER EVENT TRIGGER saga_outbox_own_tables DISABLE;';
$node->refuses("$unguarded ALTER TABLE saga_outbox.log_0 ADD extra int; $_", 'log_0 has been altered', "with a further column: $_")
  for q{SELECT outbox_enqueue('t', '0')}, q{SELECT saga_outbox.future_positions()};
$node->refuses("$unguarded CREATE $before_row; SELECT outbox_enqueue('t', '0')", 'could change or skip rows', 'and with such a trigger');
$node->refuses(
	'BEGIN; DROP INDEX saga_outbox.log_3_slot; SELECT saga_outbox.future_positions()',
	'no valid index "log_3_slot"', 'a missing index is named');

$node->finish;
done_testing();
