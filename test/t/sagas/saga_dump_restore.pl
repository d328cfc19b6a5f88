# Sagas in every state are restored into another cluster, held, and go on when activated.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;

# The roles get other OIDs in the target.
$node->sql('CREATE ROLE unrelated');
$node->add_admin('alice');
$node->http_sink('web', $receiver, topics => '{}');
$node->sql(sprintf 'SET ROLE alice; SELECT saga_define(%s)',
	$node->literals('child', [sql_step('a'), signal_step('go'), sql_step('z')]));
$node->sql('INSERT INTO broken DEFAULT VALUES');
$receiver->rules({ path => '/web/hangs', fault => 'hang' },
	{ path => '/web/-undo', fault => 'hang' });

my $fails = 'SELECT fail() FROM broken';
my %sagas = (
	completed => $node->run_steps([sql_step('a')]),
	compensated => $node->run_steps([sql_step('a'), sql_step('z')], z => $fails),
	compensation_failed => $node->run_steps(
		[sql_step('a', max_attempts => 1), sql_step('z')],
		z => $fails,
		'-a' => $fails),
	stuck => $node->run_steps(
		[
			sql_step('a', pivot => 1, compensation => undef),
			sql_step('z', max_attempts => 1, compensation => undef)],
		z => $fails));
is($node->saga_wait($sagas{$_}), $_, "one saga is $_") for sort keys %sagas;

$sagas{calling} =
  $node->run_steps([sql_step('a'), http_step('hangs', timeout => '1h'), sql_step('z')]);
$sagas{compensating} =
  $node->run_steps([sql_step('a'), http_step('undo', timeout => '1h'), sql_step('z')], z => $fails);
$sagas{asleep} = $node->run_steps(
	[sql_step('a'), sql_step('nap', action => { sleep => '1 day' }, compensation => undef)]);
$sagas{parent} = $node->run_steps([sql_step('sub', action => { saga => 'child' }), sql_step('z')]);
$sagas{signalled} = $node->call('saga_start', 'child', {}, 'key');
$receiver->await_count("web/$_", open => 1) for qw(hangs -undo);
$node->await_step($sagas{asleep}, 'nap');
$node->becomes(q{SELECT count(*) FROM saga_outbox.sagas WHERE current_step = 'go'},
	2, 'others wait');

$node->sql_sink('t');
$node->enqueue('t', 1);
$node->drain('t');
$node->sql(
	qq{SELECT outbox_pause('t'); SELECT outbox_enqueue('t', '2');
	SELECT inbox_claim('c', 'm'), saga_barrier('g', 'b', 'cancel');
	SELECT outbox_hold()});
$node->call('saga_signal', $sagas{signalled}, 'go');
$sagas{new} = $node->run_steps([sql_step('a')]);

my $contents =
  'SELECT * FROM saga_outbox.sagas ORDER BY id; SELECT * FROM saga_outbox.saga_log ORDER BY 1, 2';
my $expected = $node->sql($contents);
my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=directory', "--file=$dump", 'postgres'], 'pg_dump');
$node->finish;
$receiver->recover;

my %ends = (
	completed => 'completed a',
	compensated => 'compensated a -a',
	compensation_failed => 'compensated a -a',
	stuck => 'completed a z',
	calling => 'completed a z',
	compensating => 'compensated a -a',
	asleep => 'compensated a -a',
	parent => 'completed z',
	signalled => 'completed a z',
	new => 'completed a');

$node = Outbox::Coordinator->launch(name => 'target', extension => 0);
$node->sql('CREATE ROLE alice LOGIN');
for my $jobs (1, 4)
{
	$node->sql("CREATE DATABASE jobs$jobs");
	$node->command_ok(
		['pg_restore', '--exit-on-error', "--jobs=$jobs", "--dbname=jobs$jobs", $dump],
		"restore with $jobs job(s)");
	is($node->use_database("jobs$jobs")->saga_wait($sagas{new}, '300ms'), 'running', 'it is held');
	is($node->sql($contents), $expected, 'every saga and its log is there');

	$node->sql(
		qq{DELETE FROM broken;
		SELECT outbox_activate(), outbox_resume('t');
		SELECT saga_retry('$sagas{stuck}'), saga_retry('$sagas{compensation_failed}'), saga_cancel('$sagas{asleep}');
		SELECT saga_signal(id, 'go') FROM saga_outbox.sagas WHERE parent_id IS NOT NULL});
	is($node->saga_wait($sagas{$_}) . ' ' . $node->effects($sagas{$_}), $ends{$_}, "$_ goes on")
	  for sort keys %ends;
	is($node->sql("SELECT DISTINCT who FROM effects WHERE saga_id = '$sagas{signalled}'"),
		'alice', 'as its owner');
	$node->drain('t');
	is($node->handled('t'), '1 2', 'an SQL sink goes on where it was');
	is(
		$node->sql(
			q{SELECT saga_start('child', '{}', 'key'), inbox_claim('c', 'm'), saga_barrier('g', 'b', 'try')}
		),
		"$sagas{signalled}|f|f",
		'keys, claims and barriers are restored');
	$node->ends(
		$node->run_steps([sql_step('fresh')]),
		'completed: fresh:succeeded',
		'new sagas can be defined');
}

$node->finish;
done_testing();
