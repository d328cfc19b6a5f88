# A test suite that empties every table of every schema gets an empty installation that works.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $application = $node->session; # keeps its caches throughout
my $round = 0;
$application->set_query_timer_restart;

my @tables = split /\n/, $node->sql(
	q{SELECT oid::regclass FROM pg_class WHERE relkind = 'r'
	AND relnamespace IN ('public'::regnamespace, 'saga_outbox'::regnamespace) ORDER BY relname});
my $restart_sequences = $node->sql(
	q{SELECT string_agg(format('ALTER SEQUENCE %s RESTART;', seqrelid::regclass), ' ') FROM pg_sequence});

# Each round uses the same names, and leaves work of every kind behind.
sub work
{
	my $n = ++$round;
	$application->query_safe("SELECT outbox_enqueue('early', '$n')");
	is($node->sql('SELECT payload FROM outbox_read(NULL, \'{early}\')'), $n, 'a reader gets just the new message');

	$node->sink('t', 'http', url => $receiver->url("t$n"), topics => '{early,t}', start => 'earliest');
	$node->sql_sink('here', topics => '{t}');
	$node->sink('queue', 'pull', topics => '{t}');
	$node->define('s', [sql_step("a$n"), signal_step("go$n")]);
	$application->query_safe(qq{SELECT outbox_enqueue('t', '0', dedupe_key => 'once')});
	my $saga = $application->query_safe(q{SELECT saga_start('s', key => 'k')});
	$application->query_safe("SELECT saga_signal('$saga', 'go$n')");
	is($node->saga_wait($saga) . ' ' . $node->effects($saga), "completed a$n", 'a saga runs its new definition');
	$node->drain($_) for qw(t here);
	is($receiver->accepted_set("t$n") . '/' . $node->handled('t'), "0 $n/0", 'sinks get the new messages');
	is($node->sql(q{SELECT check_name FROM saga_outbox.health WHERE NOT ok AND check_name <> 'alerts'}),
		'', 'health is clean');

	$node->sql(
		q{SELECT saga_start('s'), saga_begin(timeout => '1h'), outbox_pause('t'), outbox_enqueue('t', '1'),
			outbox_enqueue('t', '2', deliver_at => now() + '1h')});
	return $node->drain('here');
}

# The dispatcher gets to see the state after each statement.
sub one_by_one
{
	my ($command, @order) = @_;
	return join ' ', map { "$command $_; SELECT saga_outbox.sync();" } @order;
}

my $all = join ', ', @tables;
my @cleaners = (
	['one TRUNCATE' => "TRUNCATE $all"],
	['RESTART IDENTITY' => "TRUNCATE $all RESTART IDENTITY CASCADE"],
	['a restart of all sequences' => "TRUNCATE $all; $restart_sequences"],
	['TRUNCATE table by table' => one_by_one('TRUNCATE', @tables)],
	['DELETE in the opposite order' => one_by_one('DELETE FROM', reverse @tables)],
	[
		'DELETE with the triggers disabled' => join ' ',
		(map { "ALTER TABLE $_ DISABLE TRIGGER ALL;" } @tables),
		(map { "DELETE FROM $_;" } @tables),
		(map { "ALTER TABLE $_ ENABLE TRIGGER ALL;" } @tables), $restart_sequences]);

work();
for my $cleaner (@cleaners)
{
	$node->sql($cleaner->[1]);
	is( $node->sql(
			q{SELECT (SELECT count(*) FROM saga_outbox.sinks), (SELECT count(*) FROM saga_outbox.sagas),
			(SELECT count(*) FROM saga_outbox.messages), (SELECT count(*) FROM saga_outbox.deliveries)}),
		'0|0|0|0',
		"$cleaner->[0] leaves nothing");
	work();
}

# The manual's way with sagas that are still running.
$node->define('busy', [sql_step('a', max_attempts => 1000)]);
$node->await_history($node->start_saga('busy', a => q{SELECT fail('53000')}), qr/a:failed/);
$node->sql('SELECT outbox_hold()');
$node->sql("TRUNCATE $all");
work();

$application->quit;
$node->finish;
done_testing();
