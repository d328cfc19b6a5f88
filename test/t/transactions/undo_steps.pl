# Automatic undo as a saga's steps: here, behind a postgres sink, and behind HTTP.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Coordinator->launch(name => 'remote', preload => 0);
for my $each ($node, $remote)
{
	$each->load('items.sql');
	$each->sql(q{SELECT undo_track('items')});
}
$remote->sql(
	q{CREATE ROLE shop LOGIN; SELECT saga_outbox.grant_access('shop', 'consume');
	GRANT CREATE ON SCHEMA public TO shop});
$node->link_to('there', $remote, conninfo => $remote->connstr('postgres') . ' user=shop');

sub items_are ($each, $counts, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($each->sql('TABLE item_counts') . ', holding ' . $each->held, "$counts, holding 0", $name);
	return $each->sql('UPDATE items SET n = 100');
}

# Returns the id once the steps are done.
sub run_and_hold ($steps, %input)
{
	my $id = $node->run_steps([ @$steps, signal_step('go') ], %input);
	$node->await_step($id, 'go');
	return $id;
}

sub end_with ($function, $id)
{
	$node->call($function, $id, 'go');
	return $node->saga_wait($id);
}

sub behind_its_back ($each, $statement)
{
	return $each->sql("SET session_replication_role = replica; $statement");
}

for my $place ([ $node, 'here' ], [ $remote, 'there' ])
{
	my ($rows, $where) = @$place;
	my @sink = $where eq 'there' ? (sink => 'there') : ();
	my $target = auto_step('any', @sink)->{action};

	my $id = run_and_hold([ auto_step('a', @sink) ], a => 'SELECT add(1, -10)');
	is($rows->sql('TABLE item_counts'), '90 100 100', "$where: others can read a changed row");
	$rows->refuses('SELECT add(1, 1)', qr/locked by global transaction $id/, 'but not write it');
	my $rival =
	  $node->run_steps([ auto_step('b', @sink, max_attempts => 10_000) ], b => 'SELECT add(1, -1)');
	$node->await_history($rival, qr/b:failed b:failed/);
	is(end_with('saga_cancel', $id), 'compensated', 'the saga is cancelled');
	is($node->saga_wait($rival), 'completed', 'and a step that was refused the row gets it');
	items_are($rows, '99 100 100', 'as it was before');

	# The plain step moves 5 from a locked row to one that is free.
	my @mixed = (
		auto_step('a', @sink),
		sql_step('plain', action => $target, compensation => $target),
		auto_step('c', @sink));
	my %work = (
		a => 'SELECT add(1, -10)',
		plain => 'SELECT add(1, -5), add(2, 5)',
		'-plain' => 'SELECT add(1, 5), add(2, -5)',
		c => 'UPDATE items SET n = 2 * n');
	is(end_with('saga_signal', run_and_hold(\@mixed, %work)), 'completed', 'mixed steps complete');
	items_are($rows, '170 210 200', 'and their work stays');
	is(end_with('saga_cancel', run_and_hold(\@mixed, %work)), 'compensated', 'or are compensated');
	items_are($rows, '100 100 100', 'each in its own way');
	$work{'-plain'} = 'SELECT add(2, -5)';
	end_with('saga_cancel', run_and_hold(\@mixed, %work));
	items_are($rows, '100 100 100', "what a plain step does to a locked row is undone too");

	$id = run_and_hold(
		[ (map { auto_step($_, @sink, after => []) } qw(a b)), sql_step('c', after => [qw(a b)]) ],
		a => 'SELECT add(1, 1)',
		b => 'UPDATE items SET n = 2 * n');
	is(end_with('saga_cancel', $id), 'compensated', 'parallel steps share a row');
	items_are($rows, '100 100 100', 'and are undone');

	my @ids = map { run_and_hold([ auto_step('a', @sink) ], a => "SELECT add($_, -10)") } 1, 2;
	behind_its_back($rows, 'UPDATE items SET n = 7 WHERE id < 3');
	end_with('saga_cancel', $_) for @ids;
	$node->ends(
		$ids[0],
		qr/^compensation_failed: .* cancelled -a:\w+$/,
		'a foreign change stops it at once');
	is( $rows->sql("SELECT before, after FROM saga_outbox.undo_log WHERE gid = '$ids[0]'"),
		'{"n": "100"}|{"n": "90", "id": "1"}',
		'the images show what was expected');
	behind_its_back($rows, 'UPDATE items SET n = 90 WHERE id = 1');
	$node->call('saga_retry', $ids[0]);
	$node->call('saga_resolve', $ids[1], 'it stays');
	is($node->saga_wait($_), 'compensated', 'it is retried or resolved') for @ids;
	$rows->call('undo_forget', $ids[1]) if @sink;
	items_are($rows, '100 7 100', 'which frees the rows');

	$node->define(
		"debit $where",
		[ auto_step('a', @sink), sql_step('z', compensation => undef) ],
		max_attempts => 10_000);
	$node->sql(
		"SELECT count(saga_start('debit $where', jsonb_build_object('a', 'SELECT add(1, -3)',
			'z', CASE WHEN i % 2 = 0 THEN 'SELECT fail()' END))) FROM generate_series(1, 20) i");
	$node->all_end(
		"debit $where",
		'compensated 10, completed 10',
		'of 20 debits of one row half fail');
	items_are($rows, '70 100 100', 'and the balance is exact');
}

my $id = run_and_hold([ auto_step('a') ], a => 'INSERT INTO items VALUES (4, 0)');
$node->sql(
	'CREATE TABLE refs AS SELECT 4 AS id; ALTER TABLE refs ADD FOREIGN KEY (id) REFERENCES items');
$node->call('saga_cancel', $id);
$node->await_history($id, qr/-a:refused -a:refused/);
$node->sql('DELETE FROM refs');
$node->ends($id, qr/^compensated/, "a rollback is retried while others' rows are in the way");
$node->sql('DROP TABLE refs');

# Each wants the other's row.
$node->define('crossed', [ auto_step('a'), signal_step('go'), auto_step('b', max_attempts => 3) ]);
my @crossed =
  map { $node->start_saga('crossed', a => "SELECT add($_, 1)", b => "SELECT add(3 - $_, 1)") } 1, 2;
$node->await_step($_, 'go') for @crossed;
$node->sql(q{SELECT saga_signal(id, 'go') FROM saga_outbox.sagas WHERE name = 'crossed'});
my $ends = join ' ', sort map { $node->saga_wait($_) } @crossed;
like($ends, qr/^compensated comp/, 'a deadlock between sagas ends');
items_are(
	$node,
	$ends =~ /completed/ ? '101 101 100' : '100 100 100',
	'with no half of either left');

$node->define('slow', [ auto_step('a'), sql_step('b', backoff => '1h') ], max_backoff => undef);
$node->ends(
	$node->start_saga('slow', b => q{SELECT fail('58000') WHERE $1 -> 'attempt' = '1'}),
	'completed: a:succeeded b:failed b:succeeded +a:succeeded',
	'a saga that holds locks retries within seconds');

for my $place ([ $node, undef ], [ $remote, 'there' ])
{
	my ($rows, $via) = @$place;
	my $receiver = Outbox::Receiver->new;
	my $sink = $via ? 'far' : 'near';
	my $step = http_step('a', sink => $sink, compensation => 'auto', undo_via => $via, max_attempts => 2);

	$rows->sql(
		q{CREATE FUNCTION serve(step jsonb) RETURNS int LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM undo_join((step ->> 'saga_id')::uuid, step ->> 'step');
			PERFORM add(1, -10);
			RETURN 200;
		EXCEPTION WHEN object_not_in_prerequisite_state THEN
			RETURN 409;
		END $$});
	$node->http_sink($sink, $receiver, topics => '{}');
	$receiver->command('database', $rows->connstr('postgres'));
	$receiver->rules({ call => 'serve' });
	is(end_with('saga_signal', run_and_hold([$step])), 'completed', "$sink: a service joins");
	items_are($rows, '90 100 100', 'and its work stays');

	$receiver->rules({ call => 'serve', status => 500 });
	$id = $node->run_steps([$step]);
	$node->ends($id, 'compensated: a:unknown a:unknown -a:succeeded', 'its answers are lost');
	items_are($rows, '100 100 100', 'and both attempts are undone');
	is($rows->call('serve', { saga_id => $id, step => 'a' }), 409,
		'one that comes late is refused');
	items_are($rows, '100 100 100', 'and leaves no lock');
}

$id = run_and_hold([ auto_step('a') ], a => 'SELECT add(1, 1)');
$node->reconfigure('saga_outbox.backlog_alert_after', '1s');
$node->health_reports('global_locks', '1 global transaction', 'health shows old locks');

$_->finish for $node, $remote;
done_testing();
