# What consumers are sent when DDL changes a captured table's rows, and which DDL is refused.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(preload => 0);
$node->load('replay.sql');
my $table = 'events';

sub sends ($statement, $expected)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->sql("$statement; SELECT news(); SELECT replay('$table', '$table')"),
		"$expected\nexact", $statement);
}

$node->sql(
	q{CREATE TABLE events (id int PRIMARY KEY, what text) PARTITION BY RANGE (id);
	  CREATE TABLE a (what text, id int NOT NULL);
	  CREATE TABLE b (LIKE events) PARTITION BY RANGE (id);
	  CREATE TABLE leaf PARTITION OF b DEFAULT;
	  INSERT INTO a VALUES ('x', 1), ('y', 2);
	  INSERT INTO b VALUES (11, 'z');
	  SELECT outbox_capture('events', 'events')});
my $attach = 'ALTER TABLE events ATTACH PARTITION a FOR VALUES FROM (0) TO (10)';
my $attached = 'insert 1 (attach), insert 2 (attach)';
my $detached = 'delete 1 (detach), delete 2 (detach)';

sends($attach, $attached);
sends('ALTER TABLE events ATTACH PARTITION b FOR VALUES FROM (10) TO (20)', 'insert 11 (attach)');
sends('ALTER TABLE events DETACH PARTITION a', $detached);
sends("BEGIN; $attach; ROLLBACK", '');
sends("SET session_replication_role = replica; $attach", $attached);
sends('ALTER TABLE events DETACH PARTITION a CONCURRENTLY', $detached);
sends($attach, $attached);

my $reader = $node->session;
$reader->query_safe('BEGIN; TABLE events');
my $detacher = $node->background_psql('postgres', on_error_stop => 0);
my $pid = $detacher->query_safe('SELECT pg_backend_pid()');
$detacher->query_until(qr/begun/, "\\echo begun\nALTER TABLE events DETACH PARTITION a CONCURRENTLY;\n");
$node->becomes(
	"SELECT count(*) FROM pg_inherits, pg_stat_activity WHERE inhdetachpending AND pid = $pid AND wait_event_type = 'Lock'",
	1, 'a concurrent detach waits for a reader');
$node->sql("SELECT pg_cancel_backend($pid)");
$detacher->quit;
$reader->query_safe('COMMIT');
is($node->sql('BEGIN; TRUNCATE a; SELECT news(); ROLLBACK'),
	'delete 1 (truncate), delete 2 (truncate), truncate public.a', 'until it is finalized, it is a partition');
sends('ALTER TABLE events DETACH PARTITION a FINALIZE', $detached);

$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$node->sql(q{INSERT INTO a VALUES ('late', 3)});
$reader->query_safe("$attach; COMMIT");
$reader->quit;
sends('DELETE FROM a WHERE id = 3', "$attached, insert 3 (attach), delete 3");

sends('TRUNCATE b', 'delete 11 (truncate), truncate public.b');
sends('INSERT INTO b VALUES (12); DROP TABLE leaf, b', 'insert 12, delete 12 (drop)');
$node->sql('CREATE SCHEMA old; CREATE ROLE keeper; ALTER TABLE a SET SCHEMA old; ALTER TABLE old.a OWNER TO keeper');
$node->refuses($_, qr/cannot lose its partition old\.a/, $_) for 'DROP SCHEMA old CASCADE', 'DROP OWNED BY keeper';
$node->refuses('CREATE UNLOGGED TABLE c PARTITION OF events DEFAULT', qr/cannot be unlogged/, 'an unlogged partition');
sends('GRANT USAGE ON SCHEMA old TO keeper; SET ROLE keeper; DROP TABLE old.a; RESET ROLE',
	'delete 1 (drop), delete 2 (drop)');

$table = 'items';
$node->sql(
	q{CREATE TYPE mood AS ENUM ('sad');
	  CREATE DOMAIN moods AS mood[];
	  CREATE TABLE items (id int PRIMARY KEY, n int, name varchar(5), moods moods);
	  SELECT outbox_capture('items', 'items')});
sends(q{INSERT INTO items VALUES (1, 2, 'a', '{sad}')}, 'insert 1');

sends($_, '')
  for 'ALTER TABLE items ADD note text', q{ALTER TABLE items ALTER note SET DEFAULT 'x'},
  'ALTER TABLE items ALTER id TYPE bigint USING id::bigint', 'ALTER TABLE items ALTER name TYPE text',
  'ALTER TABLE items ALTER n SET NOT NULL', 'CREATE INDEX CONCURRENTLY ON items (n)', 'VACUUM FULL items',
  'CLUSTER items USING items_pkey', 'REINDEX TABLE CONCURRENTLY items', q{ALTER TYPE mood ADD VALUE 'glad'},
  'ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id)';
sends($_, 'update 1 (alter)')
  for 'ALTER TABLE items ADD paid boolean DEFAULT false', 'ALTER TABLE items ADD serial serial',
  'ALTER TABLE items ALTER n TYPE int USING n * 100',
  'ALTER TABLE items ALTER serial TYPE int, ALTER serial TYPE int USING n', 'ALTER TABLE items ALTER n TYPE text',
  'ALTER TABLE items RENAME name TO title', 'ALTER TABLE items DROP title',
  q{ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'}, 'DROP TYPE mood CASCADE';
sends('ALTER TABLE items ALTER id TYPE int USING id + 1', 'truncate (alter), insert 2 (alter)');
sends('ALTER TABLE items DROP CONSTRAINT items_pkey; ALTER TABLE items ADD PRIMARY KEY (n)',
	'truncate (alter), insert 200 (alter)');
sends(
	q{DO $$ BEGIN ALTER TABLE items ADD x int DEFAULT 1, ADD x int; EXCEPTION WHEN duplicate_column THEN
	  ALTER TABLE items ADD x int DEFAULT 2; END $$}, 'update 200 (alter)');

sends("$_; UPDATE items SET x = x + 1", 'update 200')
  for 'ALTER TABLE items DISABLE TRIGGER ALL', 'ALTER TABLE items DISABLE TRIGGER USER',
  'ALTER TABLE items ENABLE TRIGGER ALL; SET session_replication_role = replica';

my $trigger = $node->sql(q{SELECT saga_outbox.capture_trigger('items')});
$node->sql('CREATE TABLE heir (LIKE items); CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent)');
$node->refuses($_->[0], qr/$_->[1]/, $_->[0])
  for [qq{ALTER TABLE items DISABLE TRIGGER "$trigger"}, 'cannot be disabled'],
  [qq{ALTER TABLE items ENABLE REPLICA TRIGGER "$trigger"}, 'cannot be disabled'],
  [qq{ALTER TRIGGER "$trigger" ON items RENAME TO z}, 'cannot be renamed'],
  [qq{DROP TRIGGER "${trigger}_truncate" ON items}, 'cannot be dropped'],
  ['CREATE TABLE more () INHERITS (items)', 'inherit from it'],
  ['ALTER TABLE heir INHERIT items', 'inherit from it'],
  [q{SELECT outbox_capture('parent', 'p')}, 'inherit from it'],
  ['ALTER TABLE items SET UNLOGGED', 'cannot be unlogged'],
  ['ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (n) DEFERRABLE', 'deferrable'];

is( $node->sql(
		q{SELECT outbox_capture('items', 'items', '{x}') \gset
		  SELECT outbox_capture('items', 'items', '{x}') \gset
		  SELECT news()}),
	'update 200 (alter)',
	'a new choice of columns sends the rows, and the same choice does not');
is($node->sql('ALTER TABLE items ADD y int DEFAULT 1, DROP paid; SELECT news()'),
	'',
	'columns that are not chosen can change without a message');
is( $node->sql(
		q{BEGIN; ALTER TABLE items RENAME x TO z; SELECT outbox_capture('items', 'items', '{z}') \gset
		  COMMIT; SELECT news(); SELECT replay('items', 'items', '{z}')}),
	"update 200 (alter)\nexact",
	'a chosen column is sent under its new name');
$node->refuses(
	q{GRANT TRIGGER ON items TO keeper; SELECT saga_outbox.grant_access('keeper', 'produce');
	  SET ROLE keeper; SELECT outbox_capture('items', 'items')},
	qr/permission denied to change the captured columns/,
	'a role that cannot read the rows cannot have them sent');

# The owner of a type can make a table's rows be sent, and decides how its values become JSON.
$node->sql(
	q{CREATE TYPE grade AS ENUM ('a');
	  ALTER TYPE grade OWNER TO keeper;
	  CREATE TYPE report AS (grades grade[]);
	  CREATE TABLE pupils (id int PRIMARY KEY, report report);
	  INSERT INTO pupils VALUES (1, ROW('{a}'));
	  SELECT outbox_capture('pupils', 'pupils')});
is($node->sql(q{SET ROLE keeper; ALTER TYPE grade RENAME VALUE 'a' TO 'b'; RESET ROLE; SELECT news()}),
	'update 1 (alter)', 'the owner of a type can rename its labels');
$node->sql(
	q{CREATE FUNCTION whose(grade) RETURNS json LANGUAGE sql RETURN to_json(current_user);
	  CREATE CAST (grade AS json) WITH FUNCTION whose;
	  ALTER FUNCTION whose OWNER TO keeper});
my $rename = q{SET ROLE keeper; ALTER TYPE grade RENAME VALUE 'b' TO 'c'; RESET ROLE};
$node->refuses($rename, qr/permission denied to send the rows/, q{but cannot have its cast run as the table's owner});
is($node->sql("ALTER FUNCTION whose OWNER TO CURRENT_USER; $rename; SELECT news()"),
	'update 1 (alter)', q{a cast of the table's owner can run});

is($node->sql('DROP TABLE items; SELECT news()'), 'truncate (drop)', 'a dropped table is empty');
$node->sql('DROP EXTENSION saga_outbox CASCADE; DROP TABLE events');

$node->finish;
done_testing();
