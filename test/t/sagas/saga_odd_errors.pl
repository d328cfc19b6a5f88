# Conditions and errors that are easy to misjudge, or to leak.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;

$node->ends(
	$node->run_steps(
		[ sql_step('p', pivot => 1), sql_step('b', when => '$.input.total > 1', max_attempts => 2) ],
		total => 'five'),
	'stuck: p:succeeded b:refused b:refused',
	'a condition that cannot be decided never lets its step run');
$node->ends($node->run_steps([ sql_step('a', when => '$.input.coupon') ], coupon => undef),
	'completed: a:skipped', 'a null field is false');
$node->ends($node->run_steps([ sql_step('a') ], a => q{SELECT fail('U0001')}),
	'compensated: a:refused', "a RAISE with the application's own code is a refusal");
$node->define('patient', [ signal_step('go') ], timeout => '1ms');
is($node->saga_wait($node->start_saga('patient'), '300ms'),
	'running', "the definition's time-out does not cut a wait for a signal short");

my $long = q{SELECT ('x' || repeat(chr(1103), 600))::int};
my $id = $node->run_steps([ sql_step('ab', max_attempts => 1), sql_step('b') ], b => $long, '-ab' => $long);
$node->ends($id, qr/^compensation_failed/, 'two long errors');
is($node->saga($id, q{convert_from(textsend(error), 'UTF8') = error}), 't', 'are cut between characters');

$node->sql(q{CREATE ROLE watcher; SELECT saga_outbox.grant_access('watcher', 'monitor')});
$node->sql_sink('s', max_attempts => 1);
$node->enqueue('s', 1, headers => { run => q{SELECT 'SECRET'::text::int} });
is($node->outbox_wait('s'), 'f', "a SQL sink's error quotes its data");
like($node->sql('SELECT last_error FROM saga_outbox.deliveries'), qr/SECRET/, 'as an admin can see');
is( $node->sql(
		'SET ROLE watcher;
		 SELECT last_error FROM saga_outbox.deliveries UNION SELECT last_error FROM saga_outbox.sinks'),
	'SQLSTATE 22P02',
	'a monitor sees only the code');
$node->becomes(q{SELECT payload ->> 'last_error' FROM saga_outbox.messages WHERE topic ~ 'dead_letter'},
	'SQLSTATE 22P02', 'and so does the alert');

$node->finish;
done_testing();
