# A step's function calls the extension's functions on its own saga.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sql(
	q{CREATE FUNCTION check_back(argument jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
	  BEGIN
		EXECUTE argument #>> '{input,payload,run}' USING (argument ->> 'saga_id')::uuid;
		RETURN argument #> '{input,payload}';
	  END $$;
	  CREATE FUNCTION commit_in_vain(id uuid) RETURNS void LANGUAGE plpgsql AS $$
	  BEGIN
		PERFORM outbox_commit(id), fail();
	  EXCEPTION WHEN raise_exception THEN
	  END $$});

my @checks = (
	[ 'outbox_commit($1)', undef, 'completed', 1 ],
	[ 'outbox_commit($1), outbox_commit($1)', 'commit', 'completed', 1 ],
	[ 'outbox_commit($1)', 'rollback', 'completed', 1 ],
	[ 'outbox_rollback($1)', 'commit', 'compensated', 0 ],
	[ 'saga_cancel($1)', undef, 'compensated', 0 ],
	[ 'commit_in_vain($1)', 'rollback', 'compensated', 0 ],
	[ 'outbox_commit($1), fail()', 'commit', 'stuck', 0 ]);
for my $check (@checks)
{
	my ($calls, $decision, $state, $messages) = @$check;
	my $id = $node->call(
		'outbox_prepare', 't',
		{ run => "SELECT $calls", decision => $decision },
		{ sql => 'check_back', max_attempts => 1 }, '0');
	is( $node->saga_wait($id) . ' '
		  . $node->sql("SELECT count(*) FROM saga_outbox.messages WHERE id = '$id'"),
		"$state $messages",
		"a check-back calls $calls and answers " . ($decision // 'nothing'));
}

my $own = q{($1 ->> 'saga_id')::uuid};
my $id = $node->run_steps([ sql_step('a'), sql_step('b') ], b => "SELECT saga_cancel($own)");
$node->ends(
	$id,
	'compensated: a:succeeded cancelled b:succeeded -b:succeeded -a:succeeded',
	'the last step cancels its saga');

$id = $node->run_steps([ sql_step('a'), signal_step('b') ], a => "SELECT saga_signal($own, 'b')");
$node->ends($id, 'completed: a:succeeded b:succeeded', 'a step signals a later one');

$id = $node->run_steps([ sql_step('a', max_attempts => 1, timeout => '1h') ],
	a => "SELECT saga_wait($own, '1h')");
$node->ends($id, 'compensated: a:failed', 'a step waits for its saga');
like($node->saga($id, 'error'), qr/its own saga/, 'and is told why it cannot');

$id = $node->call('saga_begin');
$node->call('saga_add_branch', $id, { confirm => { sql => 'act' } }, { $_ => "SELECT saga_commit($own)" })
  for qw(01 02);
$node->call('saga_commit', $id);
is($node->saga_wait($id) . ': ' . $node->effects($id), 'completed: 01 02', 'confirms commit again');

$node->finish;
done_testing();
