# One statement acts on more sagas than the server's lock table has room for.

use strict;
use warnings;

use Outbox::Test;

my $count = 10000;
my $node = Outbox::Coordinator->launch(conf => ['max_locks_per_transaction = 10']);
my $halves = q{FROM saga_outbox.sagas WHERE name = 'half_message'};
$node->sql(q{CREATE FUNCTION undecided(jsonb) RETURNS jsonb LANGUAGE sql RETURN '{}'::jsonb});

$node->sql(
	qq{SELECT count(outbox_prepare('t', '1', '{"sql": "undecided", "max_attempts": 1}', '0'))
	   FROM generate_series(1, $count)});
$node->all_end('half_message', "stuck $count", 'many half messages need a person');

my $operator = $node->session;
is($operator->query_safe("BEGIN; SELECT count(saga_retry(id)) $halves"), $count, 'all are retried');
is($operator->query_safe("SELECT count(outbox_commit(id)) $halves"), $count, 'and committed');
is($node->sql(q{SELECT count(*) < 10 FROM pg_locks WHERE locktype = 'advisory'}),
	't', 'with no lock for each');
$operator->query_safe('COMMIT');
is($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 't'}),
	$count, 'each is sent once');

is($node->sql("SELECT count($_(gen_random_uuid())) FROM generate_series(1, $count)"),
	$count, "$_ works for as many")
  for qw(undo_commit undo_rollback undo_forget);

my $id = $node->call('saga_begin', 'k', '1s');
$operator->query_safe("BEGIN; SELECT saga_commit('$id')");
$node->becomes("SELECT deadline < now() FROM saga_outbox.sagas WHERE id = '$id'",
	't', 'a saga falls due while an open transaction has decided it');
$node->ends($node->run_steps([ sql_step('a') ]), 'completed: a:succeeded', 'others go on');

my $rival = $node->session;
$rival->query_until(qr/sent/, "\\echo sent\nSELECT saga_cancel('$id');\n");
$node->await_blocked(1);
$operator->query_safe("SELECT saga_commit('$id'); ROLLBACK");
$rival->quit;
$operator->quit;
$node->ends($id, 'compensated: deadline', 'a rival waits for that transaction, and sees how it ended');

$node->finish;
done_testing();
