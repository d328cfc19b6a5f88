# The work of a role that was dropped, or that a restore did not find, waits for outbox_adopt().

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $who = q{SELECT string_agg(DISTINCT who, ' ') FROM};

$node->add_admin($_) for qw(billing heir), '"Ship Ping"';
$node->sql(
	q{SET ROLE billing;
	SELECT outbox_create_sink('invoices', 'sql', '{"function": "handle"}', '{t}');
	SET ROLE "Ship Ping";
	SELECT saga_define('ship', '[{"name": "go", "action": {"signal": "go"}}, {"name": "a", "action": {"sql": "act"}}]')});
my $saga = $node->start_saga('ship');
$node->await_step($saga, 'go');
$node->sql('SELECT outbox_hold()');
$node->call('saga_signal', $saga, 'go');
$node->enqueue('t', 1);
my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=custom', "--file=$dump", 'postgres'], 'pg_dump');

my $target = Outbox::Coordinator->launch(name => 'target', extension => 0);
$target->command_ok(
	[qw(pg_restore --no-owner --no-acl --exit-on-error --jobs=3 --dbname=postgres), $dump],
	'a dump loads where its roles are missing');
$target->sql('SELECT outbox_activate(); GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
	GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC');
$target->health_reports('owners', 'role billing .*sink "invoices".*outbox_adopt', 'health names the owner of a sink');
$target->health_reports('owners', 'role "Ship Ping" .*saga "ship"', 'and of a saga');
my ($again) = PostgreSQL::Test::Utils::run_command(
	['pg_dump', '--data-only', $target->connstr('postgres')]);
like($again, qr/\t"Ship Ping"\t/, 'another dump keeps the names');

$target->add_admin($_) for qw(tester other);
$target->sql('CREATE ROLE nologin');
$target->refuses(q{SET ROLE tester; SELECT outbox_adopt('other')}, qr/permission denied/,
	'an admin cannot give work to a role whose rights it lacks');
$target->refuses(q{SELECT outbox_adopt('nologin')}, qr/cannot log in/, 'nor anyone to a role that cannot log in');
$target->refuses(q{SELECT outbox_adopt('tester', 'other')}, qr/no work of a missing role/,
	'and a role that exists keeps its work');
$target->refuses(q{SET ROLE tester; SELECT 'made_up'::saga_outbox.owner}, qr/does not exist/,
	'only a restore can bring in names');

is($target->sql(q{SET ROLE tester; SELECT outbox_adopt('tester', ' Billing ')}), 1, 'one call moves one role');
$target->becomes("$who handled", 'tester', 'whose sink goes on');
is($target->effects($saga), '', 'while the saga of the other waits');
is($target->sql(q{SELECT outbox_adopt('other')}), 2, 'or all that are missing');
is($target->saga_wait($saga) . ' ' . $target->sql("$who effects"), 'completed other', 'the saga gets its signal');
is($target->sql(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'owners'}), 't', 'health is content');
$target->finish;

# The hold keeps the time-outs from running before the role has gone.
$node->sql(
	q{CREATE ROLE leaver LOGIN; SELECT saga_outbox.grant_access('leaver', 'produce');
	CREATE FUNCTION was_done(jsonb) RETURNS jsonb LANGUAGE sql AS $$
		INSERT INTO public.effects (label) VALUES ('checked') RETURNING '{"decision": "commit"}'::jsonb $$});
my ($frozen, $half) = split /\n/, $node->sql(
	q{SET ROLE leaver;
	SELECT saga_begin(timeout => '1h') AS id \gset
	SELECT saga_add_branch(:'id', '{"name": "freeze", "compensation": {"sql": "act"}}') \gset
	SELECT :'id';
	SELECT outbox_prepare('t', '2', '{"sql": "was_done"}', '1ms')});
$node->sql("UPDATE saga_outbox.saga_runs SET deadline = now(), wake_at = now() WHERE id = '$frozen'");
$node->sql('REASSIGN OWNED BY leaver TO heir; DROP OWNED BY leaver; DROP ROLE leaver; SELECT outbox_activate()');
$node->health_reports('owners', 'dropped.*2 open saga.*outbox_adopt', "health shows a dropped role's open work");
$node->sync;
is($node->sql(q{SET ROLE heir; SELECT outbox_adopt('heir')}), 2, 'its heir takes that');
is($node->saga_wait($frozen) . ' ' . $node->effects($frozen), 'compensated -freeze', 'the time-out goes on');
eventually(sub { $node->handled('t') }, '1 2', 'so does the check-back');
is($node->sql("$who effects WHERE label IN ('checked', '-freeze')"), 'heir', 'as the new owner');

# This role goes while the dispatcher runs, and all that its transaction calls is elsewhere.
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}', open_to_producers => JSON::PP::true);
$node->sql(q{CREATE ROLE remote LOGIN; SELECT saga_outbox.grant_access('remote', 'produce')});
my $remote = $node->sql(
	q{SET ROLE remote;
	SELECT saga_begin(timeout => '1h') AS id \gset
	SELECT saga_add_branch(:'id', '{"name": "freeze", "compensation": {"sink": "web", "path": "/thaw"}}') \gset
	SELECT :'id'});
$node->sql("DROP OWNED BY remote; DROP ROLE remote; SELECT saga_cancel('$remote')");
is($node->saga_wait($remote) . ' ' . $receiver->count('web/thaw', 'requests'),
	'compensated 1', 'a transaction that names no function needs no call');

$node->refuses(
	q{REVOKE EXECUTE ON FUNCTION outbox_adopt FROM heir; SET ROLE heir; SELECT outbox_hold(); SELECT outbox_activate(); SELECT outbox_adopt('heir')},
	'permission denied for function outbox_adopt', 'an admin cannot take back a function that was revoked');

$node->finish;
done_testing();
