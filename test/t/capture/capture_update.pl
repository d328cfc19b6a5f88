# Tables that 0.1.0 captured or tracked follow today's rules, after the update and after a restore of its dump.

use strict;
use warnings;

use Outbox::Released;
use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0, conf => [released_library()]);
$node->sql(
	q{CREATE EXTENSION saga_outbox VERSION '0.1.0';
	  CREATE TABLE orders (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
	  CREATE TABLE one PARTITION OF orders FOR VALUES IN (1);
	  CREATE TABLE two PARTITION OF orders FOR VALUES IN (2);
	  CREATE TABLE accounts (id int PRIMARY KEY);
	  CREATE TABLE dropped (id int PRIMARY KEY);
	  SELECT outbox_capture('orders', 'o'), undo_track('accounts'), undo_track('dropped');
	  INSERT INTO orders VALUES (1, 0), (2, 0);
	  BEGIN; SELECT undo_join('00000000-0000-0000-0000-000000000001'); INSERT INTO accounts VALUES (1); COMMIT;
	  BEGIN; SELECT undo_join('00000000-0000-0000-0000-000000000002'); INSERT INTO dropped VALUES (1); COMMIT;
	  DROP TABLE dropped});
my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=directory', "--file=$dump", 'postgres'], 'pg_dump of 0.1.0');

$node->append_conf('postgresql.conf', q{dynamic_library_path = '$libdir'});
$node->restart;
is(scalar $node->psql('postgres', 'BEGIN; UPDATE orders SET n = 1; TRUNCATE one; ROLLBACK'),
	0, 'the tables can be written before the update');
$node->sql('ALTER EXTENSION saga_outbox UPDATE');
$node->sql('CREATE DATABASE restored');
$node->command_ok(['pg_restore', '--exit-on-error', '--jobs=4', '--dbname=restored', $dump], 'pg_restore');

for my $database (qw(postgres restored))
{
	$node->use_database($database)->sql(slurp_file('test/lib/replay.sql') . 'SELECT outbox_activate(), news()');
	is( $node->sql(
			q{SET session_replication_role = replica; UPDATE one SET n = 2; RESET session_replication_role;
			  TRUNCATE one; ALTER TABLE orders DETACH PARTITION two; SELECT news(); SELECT replay('orders', 'o')}),
		"update 1, delete 1 (truncate), truncate public.one, delete 2 (detach)\nexact",
		"$database: consumers are told");
	$node->refuses('DROP TABLE accounts', qr/locked by global transaction/, 'locked rows stay');
	$node->refuses(q{SELECT undo_rollback('00000000-0000-0000-0000-000000000002')},
		qr/is gone/, 'and the rollback of a table that was dropped fails');
}

$node->finish;
done_testing();
