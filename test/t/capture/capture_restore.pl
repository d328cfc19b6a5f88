# Capture goes on after a dump and restore, which itself is not captured.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;
use PostgreSQL::Test::Utils qw(append_to_file run_command slurp_file);

my $node = Outbox::Node->launch;
$node->sql(
	q{CREATE TABLE orders (id int PRIMARY KEY, status text, note text) PARTITION BY RANGE (id);
	  CREATE TABLE early PARTITION OF orders FOR VALUES FROM (0) TO (10);
	  SELECT outbox_capture('orders', 'it''s changed', '{status}');
	  CREATE TABLE later PARTITION OF orders FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (id);
	  CREATE TABLE leaf PARTITION OF later DEFAULT;
	  INSERT INTO orders VALUES (1, 'new'), (11, 'new')});
my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=directory', "--file=$dump", 'postgres'], 'pg_dump');

my $changes = q{SELECT string_agg(concat_ws(' ', payload ->> 'op', key, payload ->> 'after',
	payload ->> 'partition'), ', ' ORDER BY id) FROM saga_outbox.messages WHERE topic = 'it''s changed'};
my $dumped = $node->sql($changes);
my %ways = (serial => '--jobs=1', parallel => '--jobs=4', early => $node->triggers_first($dump, 'orders'));
for my $way (sort keys %ways)
{
	$node->sql("CREATE DATABASE $way");
	$node->command_ok(['pg_restore', '--exit-on-error', $ways{$way}, "--dbname=$way", $dump],
		"$way restore");
	is($node->use_database($way)->sql($changes), $dumped, 'it adds no message');
	$node->sql(
		q{SELECT outbox_activate();
		  UPDATE orders SET status = 'paid' WHERE id = 11;
		  CREATE TABLE newest PARTITION OF orders DEFAULT;
		  TRUNCATE leaf; TRUNCATE newest; TRUNCATE orders});
	is(
		$node->sql($changes),
		qq($dumped, update 11 {"status": "paid"}, delete 11, truncate public.leaf, truncate public.newest, truncate),
		'later changes are captured');
	is(
		$node->sql(
			q{SELECT outbox_uncapture('orders', 'it''s changed'); DROP EXTENSION saga_outbox}),
		't',
		'and can be uncaptured, which leaves nothing behind');
}

# An enum's hash differs between databases, so these rows are loaded through the root.
$node->add_database('hashed');
$node->sql(
	q{CREATE TYPE letter AS ENUM (} . join(', ', map { "'$_'" } 'a' .. 'z', 'A' .. 'Z') . q{);
	  CREATE TABLE letters (letter letter PRIMARY KEY) PARTITION BY HASH (letter);
	  CREATE TABLE even PARTITION OF letters FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	  CREATE TABLE odd PARTITION OF letters FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	  INSERT INTO letters SELECT unnest(enum_range(NULL::letter));
	  SELECT outbox_capture('letters', 'all'), outbox_capture('odd', 'some')});
$dump .= '_hashed';
$node->command_ok(['pg_dump', '--format=directory', "--file=$dump", 'hashed'], 'pg_dump');
my @entries = split /\n/, (run_command(['pg_restore', '--list', $dump]))[0];
my @late = grep { / public even(_pkey)? / && !/ TABLE (ATTACH )?public / } @entries;
my %is_late = map { $_ => 1 } @late;
append_to_file("$dump.list", join "\n", (grep { !$is_late{$_} } @entries), @late, '');
$node->sql('CREATE DATABASE rehashed');
$node->command_ok(['pg_restore', '--exit-on-error', "--use-list=$dump.list", '--dbname=rehashed', $dump],
	'one partition is loaded when its sibling is complete');
is( $node->use_database('rehashed')
	  ->sql('SELECT count(*) FROM letters; SELECT count(*) FROM saga_outbox.messages'),
	"52\n0",
	'which adds no message');
like(slurp_file($node->logfile), qr/rows restored into table "letters" are neither/, 'and is logged');

$node->finish;
done_testing();
