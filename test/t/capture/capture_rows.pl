# Rows that triggers change again, and values that no message can hold.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->load('replay.sql');

sub sends ($statement, $expected, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->sql("$statement; SELECT news()"), $expected, $name);
}

$node->sql(
	q{CREATE TABLE orders (id int PRIMARY KEY, status text, total int);
	  CREATE TABLE lines (id int PRIMARY KEY, amount int, action text);
	  CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN EXECUTE NEW.action USING NEW.amount; RETURN NULL; END';
	  CREATE TRIGGER act AFTER UPDATE ON lines FOR EACH ROW EXECUTE FUNCTION act();
	  SELECT outbox_capture('orders', 'o');
	  INSERT INTO orders VALUES (1, 'new', 0);
	  INSERT INTO lines VALUES (1, 0);
	  SELECT news()});

# A WITH query that nothing reads runs last, so the line's trigger fires before the order's.
sub with_line ($change, $action)
{
	return "WITH later AS ($change) UPDATE lines SET amount = amount + 5, action = \$\$$action\$\$";
}

for my $case (
	["UPDATE orders SET status = 'paid'", 'UPDATE orders SET total = $1', 'update 1, update 1, update 1 (trigger)'],
	["UPDATE orders SET status = 'sent'", 'DELETE FROM orders', 'delete 1, update 1, delete 1 (trigger)'],
	["INSERT INTO orders VALUES (1, 'new', 0)", 'UPDATE orders SET id = 2', 'delete 1, insert 2, insert 1, delete 1 (trigger)'],
	['DELETE FROM orders', "INSERT INTO orders VALUES (2, 'back', 0)", 'insert 2, delete 2, insert 2 (trigger)'],
	["UPDATE orders SET status = 'paid'", "INSERT INTO orders VALUES (3, 'other', 0)", 'insert 3, update 2'])
{
	my ($change, $action, $expected) = @$case;
	sends(with_line($change, $action), $expected, "$change, and a trigger's $action");
	is($node->sql(q{SELECT replay('orders', 'o')}), 'exact', "each key's last message is its row");
}

$node->sql(
	q{CREATE TYPE wrapped AS (doc json);
	  CREATE TABLE files (id int PRIMARY KEY, n int DEFAULT 0, doc json, docs json[], inside wrapped, data bytea, deep jsonb);
	  SELECT outbox_capture('files', 'f'), undo_track('files')});

sub last_shows ($columns)
{
	return $node->sql("SELECT $columns FROM saga_outbox.messages WHERE topic = 'f' ORDER BY id DESC LIMIT 1");
}

my $digest = 'SELECT md5(f::text) FROM files f';
for my $case (
	[doc => q{'"\u0000"'}, 'not_convertible'],
	[doc => q{'"\ud800"'}, 'not_convertible'],
	[doc => q{'1e999999'}, 'not_convertible'],
	[docs => q{ARRAY['"\u0000"'::json]}, 'not_convertible'],
	[inside => q{ROW('[1e999999]')}, 'not_convertible'],
	[deep => q{(repeat('[', 999) || repeat(']', 999))::jsonb}, 'not_convertible'],
	[deep => q{(SELECT jsonb_agg(1e100000) FROM generate_series(1, 200))}, 'too_large'],
	[data => q{convert_to(repeat('x', 9000000), 'UTF8')}, 'too_large'])
{
	my ($column, $value, $reason) = @$case;
	my $omitted = qq({"$column": "$reason"});

	$node->sql("INSERT INTO files (id, $column) VALUES (1, $value)");
	is(last_shows("payload -> 'omitted', payload -> 'after' ? '$column'"),
		qq({"after": $omitted}|f), "$value can be inserted");
	$node->sql('UPDATE files SET n = 1');
	is( last_shows(q{payload -> 'omitted', payload #> '{before,n}', payload #> '{after,n}'}),
		qq({"after": $omitted, "before": $omitted}|0|1),
		'and updated, with the other columns in the message');

	my $before = $node->sql($digest);
	$node->sql(
		q{SELECT gen_random_uuid() AS gid \gset
		  BEGIN; SELECT undo_join(:'gid'); DELETE FROM files; COMMIT;
		  SELECT undo_rollback(:'gid')});
	is($node->sql($digest), $before, 'a rollback brings it back');
	$node->sql('DELETE FROM files');
	is(last_shows(q{payload ->> 'op', payload -> 'omitted'}), qq(delete|{"before": $omitted}), 'and it can be deleted');
}

$node->sql(
	q{SET saga_outbox.max_payload_size = 1500;
	  INSERT INTO files (id, data) VALUES (1, convert_to(repeat('x', 500), 'UTF8'));
	  UPDATE files SET n = 1});
is( last_shows(q{payload -> 'omitted', length(payload #>> '{after,data}')}),
	'{"before": {"data": "too_large"}}|1002',
	'where only one row fits, the new one is kept');
$node->sql('SET saga_outbox.max_payload_size = 1; DELETE FROM files');
is(last_shows(q{key, payload ->> 'op'}), '1|delete', 'no limit is too low for a write');

$node->sql(
	q{SELECT outbox_capture('files', 'f', '{doc}'); INSERT INTO files (id, doc) VALUES (1, '"\u0000"'); SELECT news()});
sends(q{UPDATE files SET doc = '"\u0000b"'}, 'update 1', 'a change to a chosen column is sent, though its values are not');

$node->finish;
done_testing();
