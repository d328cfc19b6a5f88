# Pull consumers, sagas, automatic undo and postgres sinks, with PgBouncer in transaction mode in
# between: once with all clients on one server connection, and once with a new one per transaction.
#
# Needs: /usr/sbin/pgbouncer:pgbouncer

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Shop;
use Outbox::Test;

my $node = Outbox::Shop->launch;
$node->sql(
	q{CREATE TABLE stock (item text PRIMARY KEY, count int); INSERT INTO stock VALUES ('lamp', 5);
	  GRANT ALL ON stock TO app; GRANT CREATE ON SCHEMA public TO app; SELECT undo_track('stock')});
$node->sink('queue', 'pull');
$node->define(local => [map { { name => $_, action => { sql => 'act' }, compensation => { sql => 'act' } } } qw(a b)]);

my $conninfo;
my $take_lamp = 'UPDATE stock SET count = count - 1';
my $fail = 'SELECT fail()';

sub pooled ($query)
{
	return $node->safe_psql('postgres', $query, connstr => $conninfo, extra_params => ['--no-password']);
}

sub lamps () { return $node->sql('SELECT count FROM stock'); }

sub check_pull ()
{
	pooled(q{TRUNCATE handled; SELECT outbox_enqueue('queue', to_jsonb(n), key => 'k') FROM generate_series(1, 3) n});
	for (1 .. 3)
	{
		my $leased;
		wait_until('a lease', sub { $leased = pooled(q{SELECT id, payload FROM outbox_lease('queue', lease => '1h')}) });
		my ($id, $value) = split /\|/, $leased;
		pooled("BEGIN; INSERT INTO handled (topic, value) VALUES ('queue', $value); SELECT outbox_ack('queue', '{$id}'); COMMIT");
	}
	is($node->outbox_wait('queue') . ' ' . $node->handled('queue'), 't 1 2 3', 'a lease is acknowledged in a later transaction');
	return;
}

sub check_saga ()
{
	my $id = pooled(qq{SELECT saga_start('local', '{"b": "$fail"}')});
	is(pooled("SELECT saga_wait('$id', '5 min')"), 'compensated', 'a saga is started and awaited');
	is($node->effects($id), 'a -a', 'and has done its work');
	return;
}

sub check_joined_undo ()
{
	my $before = lamps();
	my $id = pooled(q{SELECT saga_begin(timeout => '1h')});
	pooled("BEGIN; SELECT undo_join('$id'); $take_lamp; COMMIT") for 1 .. 2;
	is(lamps(), $before - 2, 'two transactions join a global one');
	like(eval { pooled($take_lamp) } // $@, qr/ERROR: .*locked/, 'the next user of the connection has not joined');
	pooled("SELECT saga_cancel('$id')");
	is($node->saga_wait($id) . ' ' . lamps(), "compensated $before", 'and both are undone');
	return;
}

sub check_sink ()
{
	$node->sink('far', 'postgres', conninfo => $conninfo, function => 'handle', topics => '{far*}');
	$node->enqueue('far.bad', 0, max_attempts => 1, headers => { run => $fail });
	$node->enqueue_range('far', 1, 200, 'n % 7');
	$node->sink_shows('far', 'pending, delivered, dead', '0|200|1', 'a postgres sink delivers, but for a failing message');
	$node->sql(q{SELECT outbox_discard('far', everything => true)});
	cmp_ok($node->sql(q{SELECT outbox_replay('far', '-infinity', topics => '{far}')}), '>=', 200, 'they are sent again');
	$node->drain('far');
	is($node->sql(q{SELECT count(*), count(DISTINCT value) FROM handled WHERE topic = 'far'}), '200|200', 'each ran once');
	return;
}

sub check_remote_steps ()
{
	my $act = { sink => 'far', function => 'act' };
	my $last = { name => 'b', action => { sql => 'act' } };
	for my $kind ([compensation => 'auto'], [two_phase => \1])
	{
		my $before = lamps();
		my $steps = [{ name => 'a', action => $act, @$kind }, $last];
		my $undone = $node->run_steps($steps, a => $take_lamp, b => $fail);
		is($node->saga_wait($undone) . ' ' . lamps(), "compensated $before", "a step with $kind->[0] is undone");
		my $kept = $node->run_steps($steps, a => $take_lamp);
		is($node->saga_wait($kept) . ' ' . lamps(), 'completed ' . ($before - 1), 'or kept');
	}
	return;
}

my $session_state = q{SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
	UNION ALL SELECT name, statement FROM pg_prepared_statements
	UNION ALL SELECT locktype, mode FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'};

for my $case (['default_pool_size = 1', 1], ['server_lifetime = 0', 2])
{
	my ($setting, $backends) = @$case;
	my $port = $node->start_pooler($setting);
	$conninfo = "host=127.0.0.1 port=$port dbname=postgres user=app password=" . $node->password;
	my %pids = map { $_ => 1 } split /\n/, pooled('SELECT pg_backend_pid(); SELECT pg_backend_pid()');
	is(keys %pids, $backends, "with $setting, two transactions have $backends backends");

	$_->() for \&check_pull, \&check_saga, \&check_joined_undo, \&check_sink, \&check_remote_steps;
	is(pooled($session_state), '', 'nothing is left in the session');
	$node->sql(q{SELECT outbox_drop_sink('far', force => true)});
}

$node->finish;
done_testing();
