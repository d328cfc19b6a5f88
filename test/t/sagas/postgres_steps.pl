# Saga steps that call functions in another database.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Remote;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Remote->launch;
$node->sink('ledger', 'postgres', $remote->sink_options(function => undef, topics => '{}'));

sub remote_step ($name, %options)
{
	my $target = { sink => 'ledger', function => 'act' };
	return sql_step($name, action => $target, compensation => $target, %options);
}

sub results_seen_by ($id, $label)
{
	return $node->sql(
		"SELECT argument -> 'results' FROM effects WHERE saga_id = '$id' AND label = '$label'");
}

my $id = $node->run_steps([remote_step('a'), remote_step('b'), sql_step('c')]);
$node->ends($id, 'completed: a:succeeded b:succeeded c:succeeded', 'steps succeed');
is($remote->effects($id), 'a b', 'in the other database');
is(results_seen_by($id, 'c'), '{"a": "did a", "b": "did b"}', 'and their results come back');

$id = $node->run_steps([map { remote_step($_) } qw(a b c)], c => 'SELECT fail()');
$node->ends(
	$id,
	'compensated: a:succeeded b:succeeded c:refused -b:succeeded -a:succeeded',
	'an exception refuses the step');
is($remote->effects($id), 'a b -b -a', 'and the earlier ones are undone');

$id = $node->run_steps([remote_step('a')],
	a => q{SELECT fail('58000') WHERE ($1 -> 'attempt')::int < 3});
$node->ends($id, 'completed: a:failed a:failed a:succeeded', 'other errors are retried');
is($remote->effects($id), 'a', 'and leave nothing behind');

$id = $remote->lose_answer(sub { $node->run_steps([remote_step('a'), sql_step('b')]) });
$node->ends($id, 'completed: a:unknown a:succeeded b:succeeded', 'a lost answer is retried');
is($remote->effects($id), 'a', 'the function runs once');
is(results_seen_by($id, 'b'), '{"a": "did a"}', 'and the repeat gets the first result');

$id = $remote->lose_answer(sub { $node->run_steps([remote_step('a', max_attempts => 1)]) });
$node->ends($id, 'compensated: a:unknown -a:succeeded', 'an action in doubt is compensated');
is($remote->effects($id), 'a -a', 'really, if it had run');

$id = $node->run_steps([remote_step('a', max_attempts => 1)],
	a => 'SELECT pg_terminate_backend(pg_backend_pid())');
$node->ends($id, 'compensated: a:unknown -a:succeeded', 'so is one that lost its connection');
is($remote->effects($id), '', 'but nothing runs, since it had not');
is(
	$remote->sql(
		"SELECT count(*) FROM saga_outbox_receipts WHERE left(id::text, 30) = left('$id', 30)"),
	2,
	'and a receipt keeps a late action out');

$remote->sql(
	q{CREATE FUNCTION nothing(jsonb) RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
	  CREATE FUNCTION no_value(jsonb) RETURNS jsonb RETURN NULL::jsonb;
	  CREATE FUNCTION "A number"(jsonb) RETURNS int RETURN 7});
my %functions = (a => 'nothing', b => 'no_value', c => 'public."A number"');
$id = $node->run_steps(
	[
		(
			map { remote_step($_, action => { sink => 'ledger', function => $functions{$_} }) }
			  qw(a b c)),
		sql_step('d')]);
$node->saga_wait($id);
is(results_seen_by($id, 'd'), '{"a": null, "b": null, "c": 7}', 'a result can be of any type');

$node->define('many', [remote_step('a'), remote_step('b'), sql_step('c')], max_attempts => 1000);
for my $victim ($remote, $node)
{
	my $count = q{SELECT count(*) FROM effects WHERE argument #>> '{input,many}' = '1'};
	my $before = $remote->sql($count);
	$node->start_sagas(200, 'many', many => 1, c => 'SELECT fail()');
	wait_until('some have run', sub { $remote->sql($count) > $before });
	$victim->crash;
}
$node->all_end('many', 'compensated 400', 'sagas outlast crashes of either side');
is(
	$remote->sql(
		q{SELECT labels, count(*) FROM (SELECT string_agg(label, ' ' ORDER BY n) AS labels FROM effects
			WHERE argument #>> '{input,many}' = '1' GROUP BY saga_id) s GROUP BY 1}),
	'a b -b -a|400',
	'and each function has run once');

$_->finish for $node, $remote;
done_testing();
