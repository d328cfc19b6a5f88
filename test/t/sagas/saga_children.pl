# Sagas as steps of other sagas.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;

$node->add_admin('alice');
$node->sql(
	sprintf 'SET ROLE alice; SELECT saga_define(%s)',
	$node->literals('child', [sql_step('x', max_attempts => 1), signal_step('go'), sql_step('y')]));
$node->define('parent',
	[sql_step('a'), sql_step('sub', action => { saga => 'child' }), sql_step('z')]);

# Returns a new parent, and its child once that waits for the signal.
sub family
{
	my %input = @_;
	my $parent = $node->start_saga('parent', %input);
	my $child;
	wait_until(
		'the child waits',
		sub {
			$child = $node->sql(
				"SELECT id FROM saga_outbox.sagas WHERE parent_id = '$parent' AND current_step = 'go'"
			);
		});
	return ($parent, $child);
}

my ($parent, $child) = family(n => 7);
$node->call('saga_signal', $child, 'go');
$node->ends(
	$parent,
	'completed: a:succeeded sub:succeeded z:succeeded',
	'a parent waits for its child');
is($node->saga($child, 'input, owner'), '{"n": 7}|alice', 'which has its input, and its own owner');
is($node->sql("SELECT DISTINCT who FROM effects WHERE saga_id = '$child'"), 'alice', 'who runs it');
is(
	$node->saga($parent, q{results -> 'sub'}),
	$node->saga($child, 'results'),
	'its results are the result');

($parent, $child) = family(y => 'SELECT fail()');
$node->call('saga_signal', $child, 'go');
$node->ends(
	$parent,
	'compensated: a:succeeded sub:refused -a:succeeded',
	'a compensated child is a refusal');
is($node->effects($child), 'x -x', 'that has undone its own work');

($parent, $child) = family(z => 'SELECT fail()');
$node->call('saga_signal', $child, 'go');
$node->ends(
	$parent,
	'compensated: a:succeeded sub:succeeded z:refused -sub:succeeded -a:succeeded',
	"a completed child is undone by its step's compensation");
is($node->saga($child, 'state'), 'completed', 'and stays completed');

($parent, $child) = family();
$node->call('saga_cancel', $parent);
$node->ends($parent, qr/^compensated/, 'a parent is cancelled');
is(
	$node->sql(
		"SELECT string_agg(label, ' ' ORDER BY n) FROM effects WHERE saga_id IN ('$parent', '$child')"
	),
	'a x -x -a',
	'its child is compensated first');

($parent, $child) = family('-x' => 'SELECT fail()');
$node->call('saga_cancel', $child);
$node->ends($child, qr/^compensation_failed/, 'a child needs a person');
is($node->saga_wait($parent, '100ms'), 'running', 'its parent waits');
$node->call('saga_resolve', $child, 'undone by hand');
$node->ends($parent, 'compensated: a:succeeded sub:refused -a:succeeded', 'until that is resolved');

$parent = $node->run_steps(
	[sql_step('sub', action => { saga => 'child' }, timeout => '200ms', max_attempts => 1)]);
$node->ends($parent, qr/^compensated/, 'a child is timed out');
$node->becomes("SELECT state FROM saga_outbox.sagas WHERE parent_id = '$parent'",
	'compensated', 'and cancelled');

$node->define('loop', [sql_step('a')]);
$node->define('loop', [sql_step('again', action => { saga => 'loop' }, max_attempts => 1)]);
$node->ends($node->start_saga('loop'),
	qr/^compensated/, 'a saga that starts itself comes to an end');
like($node->sql(q{SELECT count(*) FROM saga_outbox.sagas WHERE name = 'loop'}),
	qr/^1[67]$/, 'at the limit of nesting');

$node->finish;
done_testing();
