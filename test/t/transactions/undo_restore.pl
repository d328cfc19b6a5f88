# Images and locks outlast a crash, and a dump that gives tables and types other OIDs.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->load('items.sql');
$node->sql(
	q{CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE moods (mood mood PRIMARY KEY, gone int, relation regclass) PARTITION BY LIST (mood);
	CREATE TABLE any_mood PARTITION OF moods DEFAULT;
	ALTER TABLE moods DROP gone;
	INSERT INTO moods VALUES ('sad', 'items');
	SELECT undo_track('items'), undo_track('moods')});

my @steps = (auto_step('a'), signal_step('go'));
my $undone = $node->run_steps(\@steps,
	a => 'SELECT add(1, -10); DELETE FROM moods');
my $kept = $node->run_steps(\@steps, a => 'SELECT add(2, -10)');
$node->await_step($_, 'go') for $undone, $kept;
$node->sql(q{INSERT INTO moods VALUES ('glad')});
$node->crash;
$node->refuses('SELECT add(1, 1)', qr/locked/, 'a lock outlasts a crash');

my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '--format=directory', "--file=$dump", 'postgres' ], 'pg_dump');
my %ways = (serial => '--jobs=1', parallel => '--jobs=4', early => $node->triggers_first($dump, 'moods'));
for my $way (sort keys %ways)
{
	$node->sql("CREATE DATABASE $way");
	$node->command_ok([ 'pg_restore', '--exit-on-error', $ways{$way}, "--dbname=$way", $dump ], "$way restore");
	$node->use_database($way);
	$node->refuses($_, qr/locked by global transaction $undone/, 'the locks are there')
	  for 'SELECT add(1, 1)', q{INSERT INTO moods VALUES ('sad')}, 'TRUNCATE any_mood';
	$node->sql("BEGIN; SELECT undo_join('$undone', 'a'); SELECT add(1, -10); COMMIT");
	$node->sql("SELECT outbox_activate(), saga_cancel('$undone'), saga_signal('$kept', 'go')");
	is( $node->saga_wait($undone) . ' ' . $node->saga_wait($kept),
		'compensated completed',
		'both end');
	is($node->sql('TABLE item_counts; TABLE moods ORDER BY 1'), "100 90 100\nsad|items\nglad|",
		'with the right rows');
	is($node->held, 0, 'and no lock');
}

$node->finish;
done_testing();
