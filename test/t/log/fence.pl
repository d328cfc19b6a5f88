# Nothing leaves before its commit is on disk and on the synchronous standby.

use strict;
use warnings;

use Outbox::Test;

# With these, nobody but the fence flushes an asynchronous commit during the test.
my $node = Outbox::Node->launch(
	streaming => 1,
	conf => [ 'wal_writer_delay = 10s', 'bgwriter_lru_maxpages = 0', 'autovacuum = off' ]);
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver);

# Stopped in the middle of a write, it would keep a lock that the fence needs.
sub stop_idle_writer
{
	my $idle = q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter' AND wait_event ILIKE 'WalWriterMain'};
	my $writer = $node->sql($idle) or return;
	kill 'STOP', $writer;
	wait_until('it has stopped', sub { slurp_file("/proc/$writer/status") =~ /^State:\s+T/m });
	return $writer if $node->sql($idle);
	kill 'CONT', $writer;
	return;
}

sub commit_unflushed
{
	my ($topic, $payload, $how) = @_;
	my $writer;
	$node->drain('t');
	wait_until('the WAL writer is stopped', sub { $writer = stop_idle_writer() });
	$node->sql(sprintf $how // 'SET synchronous_commit = off; %s', "SELECT outbox_enqueue('$topic', '$payload')");
	return $writer;
}

# What is still in the WAL buffers is lost.
sub lose_power
{
	my ($writer) = @_;
	$node->kill9;
	kill 'KILL', $writer;
	return $node->crash('postmaster');
}

my $writer = commit_unflushed('t', 1);
$receiver->await_count('t', 'accepted', 1);
lose_power($writer);
is($node->sql('SELECT payload FROM saga_outbox.messages'), '1', 'what was sent survives a crash');

# The message has a transaction id of its own, and the commit turns asynchronous at the last moment.
$node->sql(
	q{CREATE TABLE late (n int);
	  CREATE FUNCTION hurry() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET synchronous_commit = off; RETURN NULL; END';
	  CREATE CONSTRAINT TRIGGER hurry AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hurry()});
$node->http_sink('late', $receiver);
$writer = commit_unflushed('late', 1, 'BEGIN; INSERT INTO late VALUES (1); SAVEPOINT s; %s; COMMIT');
$receiver->await_count('late', 'accepted', 1);
lose_power($writer);
is($node->sql('TABLE late'), '1', 'also from a savepoint, when a deferred trigger changes the setting');

$writer = commit_unflushed('read', 2);
$node->becomes(q{SELECT payload FROM outbox_read(NULL, '{read}')}, 2, 'outbox_read shows an asynchronous commit');
$node->sql('SET synchronous_commit = off; SELECT outbox_hold()');
my $batches = q{SELECT max(sequenced_at) FROM saga_outbox.batches};
my $sequenced_at = $node->sql($batches);
lose_power($writer);
is($node->sql($batches), $sequenced_at, 'and the chunk of its cursor survives a crash');
$node->sql('SELECT outbox_activate()');

$node->sink('n', 'notify', channel => 'c', topics => '{t}');
$node->backup('base');
my $standby = Outbox::Node->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
$node->reconfigure('synchronous_standby_names', '*');
$node->becomes('SELECT sync_state FROM pg_stat_replication', 'sync', 'the standby is synchronous');
$node->enqueue('t', 3);
$receiver->gets('t', '1 3', 'messages flow with a synchronous standby');
$node->drain('n');

$standby->stop;
my $local = 'SET synchronous_commit = local;';
my $listener = Outbox::Listener->new($node, 'c');
$node->sql("$local SELECT outbox_enqueue('t', '4')");

my $saga = $node->sql(
	qq{$local SELECT saga_define('s', '[{"name": "a", "action": {"sink": "t", "path": "/step"}}]') \\g /dev/null
	   SELECT saga_start('s')});
my $brief = $node->sql(
	qq{$local SELECT saga_define('b', '[{"name": "a", "action": {"sleep": "1ms"}}]') \\g /dev/null
	   SELECT saga_start('b')});
$node->becomes("SELECT state FROM saga_outbox.sagas WHERE id = '$brief'", 'completed', 'executors go on');
is($node->sql("SELECT saga_wait('$brief', '200ms')"), 'running', 'but saga_wait reports no unconfirmed end');

sub still_unsent
{
	my ($when) = @_;
	is($node->sql(q{SELECT outbox_wait('t', '1s'), outbox_wait('n', '0.1s')}), 'f|f', "sinks wait $when");
	is($receiver->accepted_set('t'), '1 3', "nothing unconfirmed is sent $when");
	is($receiver->count('t/step', 'requests'), 0, "nor is a saga's request $when");
	return is($node->sql(q{SELECT count(*) FROM outbox_read(NULL, '{t}') WHERE payload = '4'}),
		0, "or read $when");
}
still_unsent('while the standby is away');
is(scalar(my @early = $listener->take(0)), 0, 'or notified');
$listener->quit;
$node->health_reports('synchronous_standby', 'synchronous_standby_names', 'health says why');
$node->sql(
	"$local SELECT outbox_enqueue('x', '5'); SELECT outbox_alter_sink('t', topics => '{t,x}');
	 SELECT outbox_replay('t', '-infinity', topics => '{x}')");
still_unsent('or replayed');
ok($node->stop('fast', fail_ok => 1), 'shutdown does not wait for the standby');
$node->start;
still_unsent('after a restart');

$standby->start;
$receiver->gets('t', '1 3 4 5', 'it is sent once the standby has it');
$node->drain('n');
$node->becomes(q{SELECT count(*) FROM outbox_read(NULL, '{t}')}, 3, 'and can be read');
is($node->sql("SELECT saga_wait('$saga'), saga_wait('$brief')"), 'completed|completed', 'the sagas end');
is($receiver->count('t/step', 'requests'), 1, 'after their request');

$standby->stop;
$node->finish;
done_testing();
