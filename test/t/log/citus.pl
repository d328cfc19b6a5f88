# A write to one Citus shard commits together with ours, also if the coordinator is killed.
# Debian has no Citus, so this runs only if the server that PG_CONFIG names has it.

use strict;
use warnings;
use experimental 'signatures';

use IPC::Run;
use Outbox::Test;

chomp(my $share = `pg_config --sharedir`);
plan skip_all => 'Citus is not installed' if !-e "$share/extension/citus.control";

my @conf = (
	"shared_preload_libraries = 'citus, saga_outbox'",
	'max_connections = 60',
	'max_prepared_transactions = 40',
	'max_worker_processes = 16');
my ($node, $worker) =
  map { Outbox::Node->launch(name => $_, conf => \@conf, extension => 0) } qw(coordinator worker);
$_->sql('CREATE EXTENSION citus') for $node, $worker;
$node->sql(<<~"END");
	SELECT citus_set_coordinator_host('${\ $node->host}', ${\ $node->port});
	SELECT citus_add_node('${\ $worker->host}', ${\ $worker->port});
	CREATE EXTENSION saga_outbox;
	END

my $is_hidden = `nm -D \$(pg_config --pkglibdir)/citus.so` !~ /Use2PCForCoordinatedTransaction/;
is($node->sql(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'citus'}),
	$is_hidden ? 'f' : 't', 'health says whether this build of Citus will do');
if ($is_hidden)
{
	Test::More->builder->skip('this build of Citus hides its functions');
	done_testing();
	exit;
}

$node->sql(<<~'END');
	CREATE TABLE effects (kind text, note text);
	SELECT create_distributed_table('effects', 'kind', shard_count => 1);
	CREATE FUNCTION step(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN INSERT INTO effects VALUES ('step'); END $$;
	CREATE FUNCTION sink(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN INSERT INTO effects VALUES ('sink'); END $$;
	SELECT saga_define('writes', '[{"name": "write", "action": {"sql": "step"}}]');
	SELECT saga_define('waits', '[{"name": "wait", "action": {"signal": "go"}}]');
	CREATE TABLE captured (id integer PRIMARY KEY);
	SELECT outbox_capture('captured', 't');
	CREATE TABLE tracked (id integer PRIMARY KEY);
	SELECT undo_track('tracked');
	END
$node->sink(sql => 'sql', function => 'sink');
$node->sink(pull => 'pull');
my $waiting = $node->sql(q{SELECT saga_start('waits', '{}')});
my $delayed = $node->enqueue('later', '1', deliver_at => '2999-01-01');
my $pulled = $node->enqueue('pull', '1');
$node->becomes(q{SELECT id FROM outbox_lease('pull', lease => '1h')}, $pulled, 'a message is leased');

# The worker's commits, and its prepares, wait for as long as the test holds a lock.
my $shard = $node->sql(q{SELECT 'effects_' || shardid FROM pg_dist_shard});
$worker->sql(<<~"END");
	SET citus.enable_ddl_propagation = off;
	SET citus.enable_manual_changes_to_shards = on;
	CREATE TABLE gate ();
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN LOCK public.gate IN SHARE MODE; RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER pass AFTER INSERT ON $shard INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pass();
	END

sub effects ($kind) { return $node->sql("SELECT count(*) FROM effects WHERE kind = '$kind'"); }

sub recover ()
{
	return wait_until(
		'the worker has no transaction of the old coordinator',
		sub {
			$node->sql('SELECT recover_prepared_transactions()');
			$worker->sql(
				q{SELECT FROM pg_prepared_xacts UNION ALL SELECT FROM pg_locks WHERE relation = 'gate'::regclass
				\g /dev/null
				\echo :ROW_COUNT}) eq '0';
		});
}

subtest 'the coordinator is killed while the worker commits' => sub {
	my %ours = (
		enqueue => q{SELECT outbox_enqueue('t', '1')},
		delayed => q{SELECT outbox_enqueue('t', '1', deliver_at => '2999-01-01')},
		cancel => "SELECT outbox_cancel('$delayed')",
		capture => 'INSERT INTO captured VALUES (1)',
		start => q{SELECT saga_start('waits', '{}')},
		signal => "SELECT saga_signal('$waiting', 'go')",
		ack => "SELECT outbox_ack('pull', '{$pulled}')",
		inbox => q{SELECT inbox_claim('c', 'k')},
		barrier => q{SELECT saga_barrier('g', 'b', 'action')},
		undo => 'SELECT undo_join(gen_random_uuid()); INSERT INTO tracked VALUES (1)');
	my %scripts = (
		(map { $_ => "BEGIN; INSERT INTO effects VALUES ('$_'); $ours{$_}; COMMIT" } keys %ours),
		statement => q{INSERT INTO effects VALUES ('statement', outbox_enqueue('t', '1'))});

	my $keeper = $worker->session;
	$keeper->query_safe('BEGIN; LOCK gate');
	$node->sql(q{SELECT saga_start('writes', '{}'), outbox_enqueue('sql', '1')});
	my @clients = map {
		IPC::Run::start(['psql', '-X', -d => $node->connstr('postgres'), -c => $_],
			'<', \undef, '&>', \my $output)
	} values %scripts;
	$worker->becomes(
		q{SELECT count(*) FROM pg_locks WHERE relation = 'gate'::regclass AND NOT granted},
		@clients + 2,
		'all are committing');
	$node->crash;
	$_->finish for @clients;
	$keeper->quit;
	recover();

	is(effects($_), 0, "$_: the shard's write is undone with ours") for sort keys %scripts;
	$node->drain('sql');
	$node->becomes(q{SELECT state FROM saga_outbox.sagas WHERE name = 'writes'},
		'completed', 'the saga goes on');
	recover();
	is(effects($_), 1, "a SQL $_ runs once") for qw(step sink);
};

subtest 'a step that fails after its write' => sub {
	$node->sql(<<~'END');
		CREATE FUNCTION fails(jsonb) RETURNS void LANGUAGE plpgsql
		AS $$ BEGIN INSERT INTO effects VALUES ('fails'); RAISE 'no'; END $$;
		SELECT saga_define('fails', '[{"name": "write", "action": {"sql": "fails"}}]');
		SELECT saga_start('fails', '{}');
		END
	$node->becomes(q{SELECT state FROM saga_outbox.sagas WHERE name = 'fails'},
		'compensated', 'the saga ends');
	is(effects('fails'), 0, "and the shard's write is rolled back");
};

subtest 'an asynchronous commit' => sub {
	$node->reconfigure(wal_writer_delay => '10s');
	$node->sql(
		q{SET synchronous_commit = off;
		BEGIN; SELECT inbox_claim('c', 'hasty'); INSERT INTO effects VALUES ('hasty'); COMMIT});
	$node->crash;
	recover();
	is(effects('hasty'), 1, "the shard's write has committed");
	is($node->sql(q{SELECT inbox_claim('c', 'hasty')}), 'f', 'and ours is on disk');
};

subtest 'transactions that write to no shard' => sub {
	my $id = $node->sql(q{BEGIN; SELECT outbox_enqueue('pull', '2'); PREPARE TRANSACTION 'own'});
	$node->sql(q{COMMIT PREPARED 'own'});
	$node->becomes(qq{SELECT count(*) FROM saga_outbox.messages WHERE id = '$id'},
		1, 'one can still be prepared');
	$node->add_database('plain');
	$node->sink(pull => 'pull');
	$id = $node->enqueue('pull', '3');
	$node->becomes(q{SELECT id FROM outbox_lease('pull')}, $id, 'a database without Citus works');
};

$_->finish for $node, $worker;
done_testing();
