# Which errors of an SQL step are refusals and which are retried.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["deadlock_timeout = '50ms'"]);
$node->sql(
	q{CREATE TABLE stock (item int PRIMARY KEY, n int CHECK (n >= 0));
	  INSERT INTO stock VALUES (1, 0), (2, 0);
	  CREATE TABLE lines (item int REFERENCES stock INITIALLY DEFERRED)});

my $refused = 'compensated: a:succeeded b:refused -a:succeeded';
my $exhausted = 'compensated: a:succeeded b:failed b:failed -a:succeeded';
my @cases = (
	['a CHECK violation', 'UPDATE stock SET n = n - 1', $refused],
	['a deferred constraint', 'INSERT INTO lines VALUES (3)', $refused],
	['a data error', 'SELECT 1 / 0', $refused],
	['another error', 'TABLE missing', $exhausted],
	['refuse_on a code', 'TABLE missing', $refused, refuse_on => ['42P01']],
	['refuse_on a class', 'TABLE missing', $refused, refuse_on => ['42']],
	['refuse_on adds to the defaults', 'SELECT fail()', $refused, refuse_on => ['42']],
	['retry_on', 'SELECT fail()', $exhausted, retry_on => ['P0001']],
	['a time-out', 'SELECT pg_sleep(3600)', $exhausted, timeout => '100ms'],
	[
		"the target's time-out", 'SELECT pg_sleep(3600)', $exhausted,
		timeout => '1h',
		action => { sql => 'act', timeout => '100ms' }],
	['a cancelled query', 'SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(3600)', $exhausted],
	['a step that ends its backend', 'SELECT pg_terminate_backend(pg_backend_pid())', $exhausted],
	['a COMMIT', 'DO $$ BEGIN COMMIT; END $$', $exhausted],
	['endless recursion', 'SELECT act($1)', $exhausted]);

for my $case (@cases)
{
	my ($what, $statement, $expected, %options) = @$case;
	my $id = $node->run_steps(
		[sql_step('a'), sql_step('b', max_attempts => 2, %options)],
		b => "SELECT outbox_enqueue('never', '1'); $statement");
	$node->ends($id, $expected, $what);
	is($node->effects($id), 'a -a', "$what: its work is rolled back");
}
is($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 'never'}),
	0, 'and so are its messages');

$node->define('patient', [sql_step('a')], backoff => '200ms', max_backoff => '1h');
my $id =
  $node->start_saga('patient', a => q{SELECT fail('58000') WHERE ($1 -> 'attempt')::int < 3});
$node->ends($id, 'completed: a:failed a:failed a:succeeded', 'a retry can succeed');
is(
	$node->sql(
		"SELECT attempt, at - lag(at) OVER (ORDER BY seq) >= (attempt - 1) * interval '140ms'
		 FROM saga_outbox.saga_log WHERE saga_id = '$id' ORDER BY seq"),
	"1|\n2|t\n3|t",
	'after a backoff that doubles');

# The step holds item 1 at the gate. When it opens, the rival already waits for that item and has
# item 2, and only the step looks for a deadlock.
$node->define('crossing', [sql_step('a')], backoff => '1h', max_backoff => '1h');
my $gate = $node->close_gate;
$id = $node->start_saga('crossing',
	a =>
	  'UPDATE stock SET n = n + 1 WHERE item = 1; SELECT gate(); UPDATE stock SET n = n + 1 WHERE item = 2'
);
$node->await_blocked(1);
my $rival = $node->session;
$rival->query_until(
	qr/go/, q{SET deadlock_timeout = '1h'; BEGIN; UPDATE stock SET n = n + 10 WHERE item = 2;
	\echo go
	UPDATE stock SET n = n + 10 WHERE item = 1; COMMIT;
	});
$node->await_blocked(2);
$gate->quit;
$node->ends(
	$id,
	qr/^completed: (a:failed )+a:succeeded$/,
	'a deadlock is retried, without the backoff');
$rival->quit;
is($node->sql('SELECT n FROM stock'), "11\n11", 'and the step counts once');

$node->finish;
done_testing();
