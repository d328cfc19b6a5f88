# Every command in docs/runbook.md is run in the situation that it is for.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Test;

my @statements = map { /^(.+?);/msg } manual_blocks('runbook', 'sql');
my %unused = map { $_ => 1 } @statements;

# Runs the one statement that matches, with psql variables.
sub run ($node, $pattern, %variables)
{
	my @found = grep { /$pattern/ } @statements;
	die "$pattern matches " . @found . ' statements' if @found != 1;
	delete $unused{ $found[0] };
	return $node->sql(join '', (map { "\\set $_ $variables{$_}\n" } keys %variables), $found[0]);
}

my $node = Outbox::Coordinator->launch(streaming => 1);
my $banks = Outbox::Coordinator->launch(name => 'banks');
my $receiver = Outbox::Receiver->new;
$node->add_database('shop');
$node->http_sink('billing', $receiver, topics => '{order.*}', max_attempts => 1);

# A sink that is down.
$receiver->command('down');
$node->enqueue('order.paid', 1, key => 1);
eventually(sub { run($node, 'oldest_pending_at') =~ s/\|2.*//sr }, 'down|1', 'the sink is down');
like(run($node, 'health'), qr/"billing" is down/, 'as health says');
$receiver->rules({ status => 422 });
$receiver->command('up');
eventually(sub { run($node, 'dead_letters') =~ s/^.*?\|//r }, '1|HTTP 422', 'a message dies');
$receiver->rules;
run($node, $_) for qw(outbox_retry_now outbox_redrive);
$node->drain('billing');
is(run($node, 'outbox_replay'), 1, 'it is redriven, and replayed');
$node->drain('billing');

# A saga that needs a person.
$node->define('place_order', [sql_step('a', max_attempts => 1), sql_step('b')]);
$node->sql(q{INSERT INTO broken VALUES ('refunds')});
my @failed =
  map { $node->call('saga_start', 'place_order', { b => 'SELECT fail()', '-a' => 'SELECT fail() FROM broken' }, "order-$_") } 2, 4;
$node->saga_wait($_) for $node->call('saga_start', 'place_order', {}, 'order-1'), @failed;
is(scalar(() = run($node, 'current_step') =~ /compensation_failed/g), 2, 'two sagas need a person');
like(run($node, 'saga_log', id => $failed[0]), qr/^a\|compensation\|refused/m, 'the log says why');
$node->sql('TRUNCATE broken');
run($node, 'saga_retry', id => $failed[0]);
run($node, 'saga_resolve', id => $failed[1]);
is($node->saga_wait($_), 'compensated', 'it ends') for @failed;

# Reconciling.
$node->sql(
	q{CREATE TABLE orders AS SELECT id, now() AS paid_at FROM generate_series(1, 3) id;
	  CREATE TABLE received AS SELECT gen_random_uuid() AS id});
$node->enqueue('order.paid', 2, key => 2, expires_at => '2000-01-01');
$node->drain('billing');
is(run($node, 'o.id, d.status'), "2|expired\n3|", 'orders with no delivery are found');
is(run($node, 'o.id, s.state'), "2|compensated\n3|", 'and those with no completed saga');
is(join(', ', sort map { s/.*\|//r } split /\n/, run($node, 'received')), 'only here, only there', 'and ids that one side lacks');

# Upgrading, and going on without a standby.
$node->sql(q{CREATE ROLE app; SELECT saga_outbox.grant_access('app', 'produce')});
run($node, 'ALTER EXTENSION');
$node->reconfigure('synchronous_standby_names', 'absent');
$node->health_reports('synchronous_standby', 'not connected', 'the standby is missing');
$node->sql(q{SET synchronous_commit = local; SET ROLE app; SELECT outbox_enqueue('order.paid', '3')});
run($node, $_) for 'ALTER SYSTEM', 'pg_reload_conf';
$receiver->gets('billing', '1 3', 'delivery goes on without it');
$node->drain('billing');

# A dump.
$node->call('outbox_pause', 'billing');
$node->enqueue('order.paid', 4);
my ($commands) = manual_blocks('runbook', 'sh', 'shop.dump' => scratch_path('shop.dump'));
$node->command_ok(['sh', '-ec', $commands], 'a dump is restored');
$node->use_database('shop_restored')->call('outbox_resume', 'billing');
is(run($node, 'kind, host') =~ s/:\d+//r, 'billing|http|127.0.0.1|1', 'with its backlog');
run($node, 'outbox_activate');
$node->sql('CREATE ROLE new_app LOGIN');
is(run($node, 'outbox_adopt'), 0, 'no role is missing');
$node->sql(q{SET ROLE app; SELECT outbox_enqueue('order.paid', '5')});
$receiver->gets('billing', '1 3 4 5', 'and its grants');
$node->use_database('shop');

# The coordinator goes back in time. Each saga adds a row in each of two databases.
my @sides = qw(north south);
for my $side (@sides)
{
	$banks->add_database($side);
	$banks->sql(
		q{CREATE TABLE entries (name text PRIMARY KEY);
		  SELECT undo_track('entries');
		  CREATE FUNCTION book(step jsonb) RETURNS void LANGUAGE sql
			AS $$ INSERT INTO entries VALUES (step #>> '{input,name}') $$});
	$node->sink($side, 'postgres', conninfo => $banks->connstr($side), topics => '{}');
}
my %styles = (prepared => { two_phase => JSON::PP::true }, locked => { compensation => 'auto' });
for my $style (keys %styles)
{
	my @steps = map { +{ name => $_, action => { sink => $_, function => 'book' }, %{ $styles{$style} } } } @sides;
	$node->define($style, [signal_step('begin'), @steps, signal_step('go')], max_attempts => 3);
}

sub start_all (@fates)
{
	my @ids;
	for my $style (sort keys %styles)
	{
		push @ids, map { $node->start_saga($style, name => "$style-$_") } @fates;
	}
	return @ids;
}

my @known = start_all('known');
$node->backup('early');
my @decided = (@known, start_all('decided'));
my @all = (@decided, start_all('undecided'));
$node->call('saga_signal', $_, 'begin') for @all;
$node->await_step($_, 'go') for @all;
$node->call('outbox_pause', 'south');
$node->call('saga_signal', $_, 'go') for @decided;
$node->await_history($_, qr/north:succeeded.*north:succeeded/) for @decided;
$node->finish;

my $restored = Outbox::Coordinator->new('restored')->use_database('shop');
$restored->init_from_backup($node, 'early');
$restored->start;
$restored->call('saga_signal', $_, 'begin') for @known;

sub anywhere ($pattern, $saga)
{
	return grep { run($banks->use_database($_), $pattern, saga => $saga) eq 't' } @sides;
}

for my $side (@sides)
{
	for (split /\n/, run($banks->use_database($side), 'pg_prepared_xacts'))
	{
		my ($gid, $saga) = split /\|/;
		my $command = anywhere('receipts', $saga) ? 'COMMIT' : 'ROLLBACK';
		run($banks->use_database($side), "$command PREPARED", gid => $gid);
	}
	for my $saga (split /\n/, run($banks->use_database($side), 'undo_log'))
	{
		my $function = anywhere('barriers', $saga) ? 'undo_commit' : 'undo_rollback';
		run($banks->use_database($side), $function, saga => $saga);
	}
}
run($restored, 'outbox_activate');
is($restored->saga_wait($_), 'compensated', 'a saga is refused by its committed part') for @known;
is( $banks->use_database($_)->sql(
		q{SELECT string_agg(name, ' ' ORDER BY name) FROM entries;
		  SELECT gid FROM pg_prepared_xacts UNION ALL SELECT gid::text FROM saga_outbox.undo_log}),
	'locked-decided locked-known prepared-decided prepared-known',
	"$_ has just what was decided, and no lock") for @sides;

is_deeply([keys %unused], [], 'every statement has been run');
$_->finish for $restored, $banks;
done_testing();
