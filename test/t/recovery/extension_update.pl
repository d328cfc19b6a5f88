# Work that the real 0.1.0 has left in every state goes on under this version: after ALTER EXTENSION
# UPDATE, and after its dump has been restored.  The business keeps running meanwhile.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Released;
use Outbox::Test;

my $node = Outbox::Coordinator->launch(extension => 0, conf => [ released_library(), 'max_worker_processes = 16' ]);
my $participant = Outbox::Coordinator->launch(name => 'participant', preload => 0, extension => 0);
my $receiver = Outbox::Receiver->new;
my @levels = qw(produce consume monitor admin);
my $grants = join '', map { "SELECT saga_outbox.grant_access('may_$_', '$_');" } @levels;
my $dump = $node->basedir . '/dump';
my $advice = qr/schema of version 0\.1\.0.*ALTER EXTENSION saga_outbox UPDATE/s;
my %work;

$participant->load($_) for qw(steps.sql items.sql);
$node->sql("CREATE ROLE may_$_ LOGIN") for @levels;
$node->sql('CREATE ROLE stranger');
$receiver->rules({ has => '"fails"', status => 500 }, { fault => 'hang' });

sub leave_messages ($db)
{
	$node->http_sink("${db}_$_", $receiver, topics => "{$_}", timeout => '1h') for qw(backlog later);
	$node->http_sink("${db}_retrying", $receiver, topics => '{retrying}', backoff => '1h', max_backoff => '1h');
	$node->http_sink("${db}_dead", $receiver, topics => '{dead}', max_attempts => 1);
	$node->enqueue_range('backlog', 1, 50, q{'k'});
	$node->enqueue('later', 1, deliver_at => \q{now() + '1 day'}, dedupe_key => 'once');
	for my $topic (qw(retrying dead))
	{
		$node->enqueue($topic, $_, key => 'k') for '"fails"', 2;
		$node->becomes("SELECT string_agg(status, ' ' ORDER BY status) FROM saga_outbox.deliveries WHERE topic = '$topic'",
			"blocked $topic", "$db: 0.1.0 has parked a $topic message");
	}

	$node->sql_sink('here');
	$node->enqueue_range('here', 1, 5, q{'k'});
	$node->drain('here');
	$node->call('outbox_pause', 'here');
	$node->enqueue_range('here', 6, 10, q{'k'});
	$node->sink('queue', 'pull');
	return $node->enqueue_range('queue', 1, 3);
}

sub leave_sagas ($db, $row)
{
	my $go = signal_step('go');
	my $waits = sub ($steps, %input) {
		my $id = $node->run_steps([ @$steps, $go, sql_step('z') ], %input);
		$node->await_step($id, 'go');
		return $id;
	};
	my %ids;

	$node->http_sink('web', $receiver, topics => '{}', url => $receiver->url("${db}_web"));
	$node->link_to('there', $participant);
	$node->define('child', [ sql_step('x'), $go ]);
	$ids{plain} = $waits->([ sql_step('a') ]);
	$ids{tcc} = $waits->([ sql_step('a', confirm => { sql => 'act' }) ]);
	$ids{auto} = $waits->([ auto_step('a') ], a => 'SELECT add(1, -10)');
	$ids{two_phase} = $waits->([ two_phase_step('a', 'there') ], a => "SELECT add($row, -10)");
	$ids{parent} = $node->run_steps([ sql_step('sub', action => { saga => 'child' }), sql_step('z') ]);
	$ids{reply} = $node->run_steps([ reply_step('ask', timeout => '1h'), sql_step('z') ]);
	$ids{calling} = $node->run_steps([ http_step('call', timeout => '1h'), sql_step('z') ]);
	$ids{stopped} = $node->run_steps([ sql_step('a'), sql_step('b') ],
		b => 'SELECT fail()', '-a' => 'SELECT fail() FROM broken');
	$ids{driven} = $node->sql(q{SELECT saga_begin(timeout => '1h')});
	$node->call('saga_add_branch', $ids{driven}, { confirm => { sql => 'act' }, compensation => { sql => 'act' } });
	$ids{half} = $node->call('outbox_prepare', 'here', 11, { sql => 'act' }, '1h', 'k');
	$node->await_step($ids{reply}, 'ask');
	$receiver->await_count("${db}_web/call", open => 1);
	wait_until('the child waits',
		sub { $ids{child} = $node->sql("SELECT id FROM saga_outbox.sagas WHERE parent_id = '$ids{parent}' AND current_step = 'go'") });
	$node->saga_wait($ids{stopped});
	return \%ids;
}

sub leave_work ($db, $row)
{
	$node->sql("CREATE DATABASE $db");
	$node->use_database($db)->sql(q{CREATE EXTENSION saga_outbox VERSION '0.1.0'});
	$node->load($_) for qw(steps.sql items.sql);
	$node->sql(
		$grants . q{SELECT undo_track('items');
		CREATE TABLE orders (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
		CREATE TABLE early PARTITION OF orders FOR VALUES FROM (0) TO (100);
		SELECT outbox_capture('orders', 'order'); INSERT INTO broken VALUES ('a')});
	leave_messages($db);
	$work{$db} = leave_sagas($db, $row);

	# An acknowledgement that commits under a hold stays a receipt, and a signal stays mail.
	my $consumer = $node->session;
	my $leased;
	wait_until('a message is leased', sub { $leased = $node->sql(q{SELECT id FROM outbox_lease('queue', 1, '1h')}) });
	$consumer->query_safe("BEGIN; SELECT outbox_ack('queue', '{$leased}')");
	$node->sql('SELECT outbox_hold()');
	$consumer->query_safe("SELECT saga_signal('$work{$db}{plain}', 'go'); PREPARE TRANSACTION '$db'");
	$consumer->quit;
	return $node->use_database('postgres');
}

sub finish_work ($db)
{
	my %ids = %{ $work{$db} };

	$node->sql(q{DELETE FROM broken; SELECT outbox_activate(), outbox_resume('here')});
	$node->sql("SELECT outbox_retry_now('${db}_retrying'), outbox_redrive('${db}_dead', everything => true)");
	$node->drain("${db}_$_") for qw(backlog retrying dead);
	is($receiver->accepted("${db}_backlog"), "@{[ 1 .. 50 ]}", "$db: the backlog is delivered in order");
	is($receiver->accepted("${db}_$_"), '"fails" 2', "$db: and what was behind a $_ message") for qw(retrying dead);
	$node->enqueue('later', 2, dedupe_key => 'once');
	$node->sink_shows("${db}_later", 'scheduled, delivered', '1|0', "$db: a delayed message waits, with its dedupe key");
	$node->becomes(q{SELECT string_agg(payload::text, ' ' ORDER BY payload) FROM outbox_lease('queue')},
		'2 3', "$db: an acknowledged message is not handed out again");

	$node->call('saga_signal', $ids{$_}, 'go') for qw(tcc two_phase child);
	$node->call('saga_cancel', $ids{auto});
	$node->call('saga_reply', $ids{reply}, 'ask', 'action', 'true');
	$node->call('saga_retry', $ids{stopped});
	$node->call('saga_commit', $ids{driven});
	$node->call('outbox_commit', $ids{half});
	is_deeply(
		{ map { $_ => $node->saga_wait($ids{$_}) . ' ' . $node->effects($ids{$_}) } keys %ids },
		{
			plain => 'completed a z',
			tcc => 'completed a z +a',
			auto => 'compensated a',
			two_phase => 'completed z',
			parent => 'completed z',
			child => 'completed x',
			reply => 'completed z',
			calling => 'completed z',
			stopped => 'compensated a -a',
			driven => 'completed +01',
			half => 'completed '
		},
		"$db: sagas of every pattern end");
	is($node->sql('SELECT n FROM items WHERE id = 1'), 100, "$db: images put the row back");
	return eventually(sub { $node->handled('here') }, "@{[ 1 .. 11 ]}", "$db: a SQL sink runs each message once");
}

sub schema () { return [ split /\n/, $node->load('describe_schema.sql') ]; }

sub equals_schema ($fresh, $name)
{
	my %surplus;
	$surplus{$_}++ for @{ schema() };
	$surplus{$_}-- for @$fresh;
	return is(join("\n", map { "$surplus{$_} $_" } grep { $surplus{$_} } sort keys %surplus), '', $name);
}

leave_work('updated', 1);
leave_work('restored', 2);
$node->use_database($_)->sql("COMMIT PREPARED '$_'") for qw(restored updated);
$node->refuses('ALTER EXTENSION saga_outbox UPDATE', 'Restart the server', 'an update before the restart');
$node->use_database('restored')
  ->sql(q{SET ROLE may_admin; SELECT outbox_create_sink('owned', 'sql', '{"function": "handle"}', '{}')});
$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'restored' ], '0.1.0 is dumped');
$node->use_database('updated');

$participant->sql('CREATE DATABASE elsewhere');
$participant->command_ok([ qw(pg_restore --no-owner --no-acl --exit-on-error --dbname=elsewhere), $dump ],
	'that loads where its roles are missing');
$participant->use_database('elsewhere')->health_reports('owners', 'role may_admin .*"owned"', 'and health says whose work waits');
$participant->use_database('postgres');
$node->sql('DROP DATABASE restored');

$node->append_conf('postgresql.conf', q{dynamic_library_path = '$libdir'});
$node->stop;
$receiver->recover;
my $log_start = -s $node->logfile;
$node->start;
$node->wait_for_log($advice, $log_start);

# Between the restart and the update.
my $early = $node->sql(
	qq{SELECT count(outbox_enqueue('early', '1')), count(outbox_enqueue_bytes('early', 'x')),
		count(outbox_cancel(outbox_enqueue('early', '2', dedupe_key => 'd', deliver_at => now() + '1h')));
	CREATE TABLE late PARTITION OF orders DEFAULT;
	INSERT INTO orders VALUES (1, 'a'), (100, 'b'); UPDATE orders SET note = 'c'; DELETE FROM orders; TRUNCATE orders;
	UPDATE items SET n = n WHERE id = 2;
	SELECT saga_signal('$work{updated}{plain}', 'go'), inbox_claim('c', 'k'), saga_barrier('g', 'b', 'action');
	SELECT saga_commit(saga_begin()), outbox_commit(outbox_prepare('early', '3', '{"sql": "act"}'));
	SELECT saga_start('saga_1', key => 'early')}) =~ s/.*\n//sr;
$node->refuses(q{SET lock_timeout = '100ms'; UPDATE items SET n = 0 WHERE id = 1}, 'lock', 'a global lock still holds');
$node->refuses($_, $advice, "it waits for the update: $_")
  for q{SELECT outbox_wait('here')}, "SELECT saga_wait('$early')", 'TABLE saga_outbox.health';

# Business transactions that take our locks in opposite orders neither fail nor stop the update.
my @writes = (q{SELECT outbox_enqueue('during', '1');}, q{SELECT saga_begin(timeout => '1h');});
my @scripts = map { $node->basedir . "/during_$_" } 0, 1;
PostgreSQL::Test::Utils::append_to_file($scripts[$_], "BEGIN;\n$writes[$_]\n\\sleep 5 ms\n$writes[1 - $_]\nCOMMIT;\n") for 0, 1;
my $load = IPC::Run::start(
	[ qw(pgbench --no-vacuum --client=4 --transactions=100), (map { "--file=$_" } @scripts), $node->connstr('updated') ],
	'>', \my $report, '2>&1');
my $during = q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 'during'};
wait_until('the load runs', sub { $node->sql($during) > 0 });
$node->sql('ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO stranger; ALTER EXTENSION saga_outbox UPDATE');
ok($load->finish, 'no business transaction fails during the update') or diag $report;
is($node->sql($during), 400, 'and each has its message');

finish_work('updated');
$node->call('saga_signal', $early, 'go');
is($node->saga_wait($early), 'completed', 'a saga that was started before the update runs after it');
is( $node->sql(q{SELECT string_agg(payload ->> 'op', ' ') FROM outbox_read(topics => '{order}')}),
	'insert insert update update delete delete truncate',
	'changes were captured meanwhile');

$node->use_database('postgres')->sql("CREATE EXTENSION saga_outbox; $grants");
my $fresh = schema();
$node->use_database('updated');
equals_schema($fresh, 'the updated schema and its grants equal a new one');
my ($dumped) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', '--schema-only', $node->connstr('updated') ]);
like($dumped, qr/^GRANT \w+ ON $_ TO may_admin;/m, "a dump of it has the grant on $_")
  for 'SCHEMA saga_outbox', 'FUNCTION public.outbox_adopt.*';

$node->sql('CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=restored', $dump ], 'the dump of 0.1.0 is restored');
$node->use_database('restored');
finish_work('restored');
equals_schema($fresh, 'the restored schema and its grants equal a new one');
is($participant->sql(q{SELECT (TABLE item_counts), count(*) FROM pg_prepared_xacts}), '90 90 100|0', 'both two-phase commits ended');

$_->finish for $node, $participant;
done_testing();
