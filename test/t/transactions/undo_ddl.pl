# DDL that would take locked rows away is refused, and maintenance goes on.
#
# Needs: /usr/lib/postgresql/15/bin/pg_repack:postgresql-15-repack

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sql(
	q{CREATE ROLE keeper;
	  CREATE SCHEMA bank;
	  CREATE TYPE kind AS ENUM ('current');
	  CREATE TABLE base (id int);
	  CREATE TABLE bank.accounts (id int PRIMARY KEY, balance int, kind kind) INHERITS (base);
	  ALTER TABLE bank.accounts OWNER TO keeper;
	  CREATE TABLE stock (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
	  CREATE TABLE held PARTITION OF stock FOR VALUES IN (1);
	  CREATE TABLE free PARTITION OF stock FOR VALUES IN (2);
	  INSERT INTO bank.accounts VALUES (1, 100, 'current');
	  INSERT INTO stock VALUES (1, 5), (2, 5);
	  SELECT undo_track('bank.accounts'), undo_track('stock')});

sub debit
{
	my $saga = $node->run_steps([auto_step('a'), signal_step('go')],
		a => 'UPDATE bank.accounts SET balance = balance - 10;
			  SET LOCAL session_replication_role = replica; DELETE FROM stock WHERE id = 1; RESET session_replication_role');
	$node->await_step($saga, 'go');
	return $saga;
}

my $id = debit();
my $copy = 'CREATE TABLE bank.copy AS TABLE bank.accounts';
my $swap = "BEGIN; $copy; DROP TABLE bank.accounts; ALTER TABLE bank.copy RENAME TO accounts";
my @harmful = (
	$swap,
	"BEGIN; $copy; ALTER TABLE bank.accounts RENAME TO old",
	'SET session_replication_role = replica; DROP TABLE bank.accounts',
	'DROP SCHEMA bank CASCADE',
	'DROP OWNED BY keeper',
	'DROP TABLE base CASCADE',
	'DROP TYPE kind CASCADE',
	'ALTER SCHEMA bank RENAME TO old',
	q{ALTER TYPE kind RENAME VALUE 'current' TO 'savings'},
	'ALTER TABLE base RENAME id TO number',
	'DROP TRIGGER saga_outbox_undo ON bank.accounts',
	(   map { "ALTER TABLE bank.accounts $_" } 'SET SCHEMA public', 'NO INHERIT base', 'DROP balance',
		'RENAME balance TO amount', 'ALTER balance TYPE numeric(9, 2)', 'ALTER balance TYPE int USING balance * 100',
		'DROP CONSTRAINT accounts_pkey', 'DROP CONSTRAINT accounts_pkey, ADD PRIMARY KEY (id, balance)'),
	'DROP TABLE held',
	'DROP TABLE stock',
	'ALTER TABLE stock DETACH PARTITION held',
	'ALTER TABLE stock RENAME TO old',
	'ALTER TABLE stock DROP n',
	'TRUNCATE base');
$node->refuses("BEGIN; $_", qr/locked by global transaction $id/, $_) for @harmful;
$node->refuses("BEGIN; $_", qr/cannot be (disabled|renamed|dropped)/, $_)
  for 'ALTER TABLE stock DISABLE TRIGGER saga_outbox_undo', 'ALTER TRIGGER saga_outbox_undo ON stock RENAME TO t',
  'DROP TRIGGER saga_outbox_undo_truncate ON held';
$node->refuses(
	'BEGIN; ALTER TABLE bank.accounts DISABLE TRIGGER ALL; UPDATE bank.accounts SET balance = 0',
	qr/locked by global transaction $id/,
	'the locks hold with all triggers disabled');
$node->refuses(
	'BEGIN; SELECT undo_join(gen_random_uuid()); DROP TABLE free',
	qr/cannot be undone automatically/,
	'a global transaction cannot drop rows itself');
$node->refuses($_, qr/untracked child/, $_) for 'CREATE TABLE heir () INHERITS (bank.accounts)',
  q{BEGIN; CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b () INHERITS (a); SELECT undo_track('a')};

is(scalar $node->psql('postgres', $_), 0, "allowed: $_")
  for q{BEGIN; CREATE TABLE heir (LIKE bank.accounts INCLUDING ALL); SELECT undo_track('heir');
	ALTER TABLE heir INHERIT bank.accounts; ROLLBACK},
  'VACUUM FULL bank.accounts, stock', 'CLUSTER bank.accounts USING accounts_pkey',
  'REINDEX TABLE CONCURRENTLY bank.accounts', 'CREATE INDEX ON stock (n)',
  'ALTER TABLE bank.accounts ADD note text, ADD token float DEFAULT random()', 'ALTER TABLE stock ADD m int DEFAULT 1',
  'ALTER TABLE bank.accounts ALTER balance TYPE bigint', q{ALTER TYPE kind ADD VALUE 'savings'},
  'ALTER TABLE stock DETACH PARTITION free', 'ALTER TABLE stock ATTACH PARTITION free DEFAULT', 'DROP TABLE free';
SKIP:
{
	skip 'pg_repack is not installed for this server', 1 if $node->psql('postgres', 'CREATE EXTENSION pg_repack');
	$node->command_ok(['pg_repack', '--table=bank.accounts', '--parent-table=stock', 'postgres'], 'allowed: pg_repack');
}

# Its first half is committed by then, and hides the partition until the second is done.
$node->refuses('ALTER TABLE stock DETACH PARTITION held CONCURRENTLY', qr/locked by global transaction $id/,
	'a concurrent detach is refused');
is($node->sql('SELECT count(*) FROM pg_inherits WHERE inhdetachpending'), 0, 'before it hides the partition');

$node->call('saga_cancel', $id);
is($node->saga_wait($id), 'compensated', 'the saga is compensated');
is($node->sql('SELECT balance FROM bank.accounts; TABLE stock'), "100\n1|5|1", 'and the rows are back');
is(scalar $node->psql('postgres', "BEGIN; $_; ROLLBACK"), 0, "without locks: $_")
  for $swap, 'ALTER TABLE stock DETACH PARTITION held';

$id = debit();
$node->sql("ALTER EVENT TRIGGER saga_outbox_ddl_end DISABLE; $swap; COMMIT");
$node->call('saga_cancel', $id);
is($node->saga_wait($id), 'compensation_failed', 'if a table goes all the same, the saga needs a person');
is($node->sql('SELECT count(*) FROM stock') . ' ' . $node->held, '0 2', 'who has all of the images');
$node->call('saga_resolve', $id, 'put back by hand');
is($node->saga_wait($id) . ' ' . $node->held, 'compensated 0', 'and can resolve it');

$node->finish;
done_testing();
