# Users' functions run as their owner, cannot become anyone else, and leave nothing behind.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ['saga_outbox.max_executors = 1']);
my $superuser = $node->sql('SELECT current_user');
$node->add_admin('alice');
$node->sql(
	q{CREATE TABLE secret (n int);
	CREATE ROLE helper ROLE alice;
	ALTER ROLE alice SET work_mem = '7MB';
	CREATE TABLE deferred (statement text);
	GRANT ALL ON deferred TO alice;
	CREATE FUNCTION run_statement() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN EXECUTE NEW.statement; RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON deferred INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION run_statement();

	SET ROLE alice;
	SELECT outbox_create_sink('t', 'sql', '{"function": "handle", "max_attempts": 1}', '{t}');
	SELECT saga_define('s', '[{"name": "a", "action": {"sql": "act"}, "max_attempts": 1}]')});

# Runs the statement in the sink and in a step, and returns how each ended.
sub run_both
{
	my ($statement) = @_;
	my $message = $node->enqueue('t', 0, headers => { run => $statement });
	my $saga = $node->start_saga('s', a => $statement);
	my $delivery;
	wait_until(
		'the message is settled',
		sub {
			$delivery = $node->sql(
				"SELECT status, last_error FROM saga_outbox.deliveries
				 WHERE id = '$message' AND status IN ('dead', 'delivered')");
		});
	return "$delivery\n" . $node->saga_wait($saga) . '|' . $node->saga($saga, 'error');
}

my $fine = "delivered|\ncompleted|";
my $as_alice = q{SELECT public.fail() WHERE (session_user, current_user) <> ('alice', 'alice')};
is(run_both($as_alice), $fine, 'the owner runs the function, whoever caused the work');

my $write = 'INSERT INTO secret VALUES (1)';
my %escapes = (
	'a plain write' => $write,
	'RESET ROLE' => "RESET ROLE; $write",
	'SET ROLE' => qq{SET ROLE "$superuser"; $write},
	'RESET SESSION AUTHORIZATION' => "RESET SESSION AUTHORIZATION; $write",
	'SET SESSION AUTHORIZATION' => qq{SET SESSION AUTHORIZATION "$superuser"; $write},
	'a deferred trigger' => "INSERT INTO deferred VALUES ('RESET ROLE; $write')",
	"the extension's tables" => 'DELETE FROM saga_outbox.saga_runs');
like(
	run_both($escapes{$_}),
	qr/^dead\|.*permission denied.*\ncompensated\|.*permission denied/,
	"no way out by $_") for sort keys %escapes;
is($node->sql('SELECT count(*) FROM secret'), 0, 'nothing was written');

my %leftovers = (
	"the role's own settings" => ['', q{current_setting('work_mem') <> '7MB'}],
	'a setting' => [q{SET work_mem = '9MB'}, q{current_setting('work_mem') <> '7MB'}],
	'the search path' => [q{SET search_path = ''}, q{current_schema IS NULL}],
	'a custom setting' => [
		q{SELECT set_config('app.tenant', '7', false)},
		q{current_setting('app.tenant', true) = '7'}],
	'a setting made at commit' => [
		q{INSERT INTO deferred VALUES ('SET work_mem = 9000')},
		q{current_setting('work_mem') <> '7MB'}],
	'read-only mode' => ['SET default_transaction_read_only = on', 'false'],
	'a role' => ['SET ROLE helper', q{current_user <> 'alice'}]);

for my $what (sort keys %leftovers)
{
	my ($change, $leaked) = @{ $leftovers{$what} };
	my $check = "SELECT public.fail() WHERE $leaked";
	is(run_both("$check; $change") . run_both($check), $fine x 2, "each call starts afresh: $what");
}

my $owners =
  q{SELECT owner, (SELECT who FROM handled ORDER BY n DESC LIMIT 1) FROM saga_outbox.sinks};
$node->alter_sink('t', timeout => '1min');
run_both('');
is($node->sql($owners), 'alice|alice', 'changing another option keeps the owner');

$node->sql(q{CREATE FUNCTION other(jsonb) RETURNS void LANGUAGE sql AS 'SELECT handle($1)'});
$node->add_admin('bob');
$node->sql(q{SET ROLE bob; SELECT outbox_alter_sink('t', '{"function": "other"}')});
run_both('');
is($node->sql($owners), 'bob|bob', 'whoever changes the function becomes the owner');

$node->sql('REVOKE EXECUTE ON FUNCTION other, act FROM PUBLIC');
like(
	run_both(''),
	qr/^dead\|.*permission denied.*\ncompensated\|.*permission denied/,
	'the right to execute is checked at each call');

$node->finish;
done_testing();
