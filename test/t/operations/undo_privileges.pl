# A rollback runs a table owner's code with no more than that owner's rights, whoever rolls back.
# Any producer can add rows of its own tables to a saga that a superuser owns.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sql(
	q{CREATE ROLE shop LOGIN;
	  GRANT CREATE ON SCHEMA public TO shop;
	  SELECT saga_outbox.grant_access('shop', 'produce');
	  SET ROLE shop;
	  CREATE FUNCTION who(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
		BEGIN RAISE LOG 'runs as %', current_user; RETURN n; END $$;
	  CREATE TYPE mood AS ENUM ('fine');
	  CREATE FUNCTION as_json(mood) RETURNS json LANGUAGE sql RETURN to_json(who(length($1::text)));
	  CREATE CAST (mood AS json) WITH FUNCTION as_json;

	  CREATE TABLE folded_index (id int PRIMARY KEY, n serial);
	  CREATE INDEX ON folded_index ((id + who(1)));
	  CREATE TABLE captured_cast (id int PRIMARY KEY, n serial, m mood DEFAULT 'fine');
	  SELECT outbox_capture('captured_cast', 't');
	  CREATE TABLE deferred_exclusion (id int PRIMARY KEY, n serial, EXCLUDE (who(n) WITH =) INITIALLY DEFERRED)});

for my $table (qw(folded_index captured_cast deferred_exclusion))
{
	my $id = $node->run_steps([sql_step('a', compensation => 'auto'), signal_step('go')]);
	$node->await_step($id, 'go');
	$node->sql(
		"SET ROLE shop; SELECT undo_track('$table'); INSERT INTO $table VALUES (1), (2);
		 BEGIN; SELECT undo_join('$id', 'a'); UPDATE $table SET n = 3 - n; COMMIT");
	my $start = -s $node->logfile;
	$node->call('saga_cancel', $id);
	is($node->saga_wait($id), 'compensated', "$table is put back");
	my %roles = map { $_ => 1 } slurp_file($node->logfile, $start) =~ /runs as (\w+)/g;
	is(join(' ', sort keys %roles), 'shop', 'by its owner');
}

$node->finish;
done_testing();
