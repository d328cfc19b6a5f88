# Restores, pg_repack and logical replication work on captured and tracked tables, and send what they should.
#
# Needs: /usr/lib/postgresql/15/bin/pg_repack:postgresql-15-repack

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ['wal_level = logical', 'max_wal_senders = 4', 'max_worker_processes = 24']);
my $table = q{CREATE TABLE orders (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
	CREATE TABLE early PARTITION OF orders FOR VALUES FROM (0) TO (10);
	CREATE TABLE later PARTITION OF orders DEFAULT;
	SELECT outbox_capture('orders', 'o')};
$node->load('replay.sql');
$node->sql(
	qq{$table, undo_track('orders');
	   INSERT INTO orders VALUES (1, 0);
	   BEGIN; SELECT undo_join(gen_random_uuid()); INSERT INTO orders VALUES (11, 0); COMMIT;
	   SELECT news()});

sub is_captured_on ($name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->sql(
			q{BEGIN; SELECT outbox_activate() \gset
			  SET LOCAL session_replication_role = replica; UPDATE early SET n = 1; TRUNCATE early;
			  SELECT news(); SELECT replay('orders', 'o'); ROLLBACK}),
		"update 1, delete 1 (truncate), truncate public.early\nexact",
		"$name sends nothing, and capture goes on");
}

my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=directory', "--file=$dump", 'postgres'], 'pg_dump');
$node->sql('CREATE DATABASE restored');
$node->use_database('restored');
for my $options (['--jobs=4'], ['--clean', '--if-exists'], ['--clean', '--if-exists', '--jobs=4'])
{
	# With or without this extension, --clean can try to drop the partitions' keys, which go with their parent's.
	my (undef, $errors) = PostgreSQL::Test::Utils::run_command(['pg_restore', @$options, '--dbname=' . $node->connstr('restored'), $dump]);
	is_deeply([grep { !/cannot drop inherited constraint/ } $errors =~ /ERROR: .*/g], [], "pg_restore @$options");
	is_captured_on('it');
	$node->refuses('DROP TABLE later', qr/locked by global transaction/, 'and so do the locks');
}

$node->sql('SET session_replication_role = replica; TRUNCATE early; SELECT news()');
$node->command_ok(['pg_restore', qw(--data-only --disable-triggers --table=early --dbname=restored), $dump],
	'pg_restore --disable-triggers');
is($node->sql('SELECT news(); UPDATE early SET n = 2; SELECT news()'), "\nupdate 1", 'hides only its own rows');

# This is what such a restore sends first.  It may fail or be stopped before it enables the triggers.
my $restore = $node->session;
$restore->query_safe(
	q{SET check_function_bodies = off; SELECT set_config('search_path', '', false);
	  ALTER TABLE public.early DISABLE TRIGGER ALL; INSERT INTO public.early VALUES (3, 0)});
is($node->sql('INSERT INTO early VALUES (4, 0); SELECT news()'), 'insert 4', 'other sessions are captured meanwhile');
$restore->query_safe('ALTER TABLE public.early ENABLE TRIGGER ALL; INSERT INTO public.early VALUES (5, 0)');
is($node->sql('SELECT news()'), 'insert 5', 'so is the restore, once it has enabled the triggers');
$restore->query_safe('ALTER TABLE public.early DISABLE TRIGGER ALL');
$restore->quit;
is($node->sql('DELETE FROM early WHERE id = 4; SELECT news()'), 'delete 4', 'a restore that stops halfway leaves capture on');

$node->use_database('postgres');
SKIP:
{
	skip 'pg_repack is not installed for this server', 2 if $node->psql('postgres', 'CREATE EXTENSION pg_repack');
	$node->command_ok(['pg_repack', '--parent-table=orders', 'postgres'], 'pg_repack');
	is_captured_on('it');
}

sub subscribe ($name, $tables)
{
	$node->use_database('postgres')->sql(
		"CREATE PUBLICATION $name FOR $tables; SELECT pg_create_logical_replication_slot('$name', 'pgoutput')");
	my $source = $node->connstr('postgres');
	$node->add_database($name);

	# With this setting, which some servers have, an apply worker looks like a restore.
	$node->sql("ALTER DATABASE $name SET check_function_bodies = off");
	$node->sql(
		"$table; CREATE SUBSCRIPTION $name CONNECTION \$\$$source\$\$ PUBLICATION $name WITH (create_slot = false, copy_data = false)");
	return;
}

subscribe('rows_only', 'TABLE orders');
subscribe('with_log', 'TABLE orders, ' . join ', ', map { "saga_outbox.log_$_" } 0 .. 7);
$node->use_database('postgres')->sql('INSERT INTO orders VALUES (2, 0)');
for my $name (qw(rows_only with_log))
{
	$node->use_database($name)->becomes(
		q{SELECT (SELECT count(*) FROM orders), count(*) FROM saga_outbox.messages WHERE topic = 'o'},
		'1|1', "the subscriber $name has one message for the replicated row");
}

$node->finish;
done_testing();
