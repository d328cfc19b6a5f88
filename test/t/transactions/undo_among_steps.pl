# Automatic undo beside other kinds of step, and with services that join in their own way.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Coordinator->launch(name => 'remote', preload => 0);
for my $each ($node, $remote)
{
	$each->load('items.sql');
	$each->sql(q{SELECT undo_track('items')});
}
$node->link_to('there', $remote);

sub nothing_is_left ($rows, $id, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is( join(', ', $node->saga_wait($id), $rows->sql('TABLE item_counts'), $rows->held),
		'compensated, 100 100 100, 0', $name);
	return $rows->sql(
		'SELECT undo_forget(gid) FROM (SELECT DISTINCT gid FROM saga_outbox.undo_log) left_over;
		UPDATE items SET n = 100');
}

sub refusal_after (@names)
{
	return sql_step('z', compensation => undef, after => \@names);
}

my %take = (a => 'SELECT add(1, -10)', z => 'SELECT fail()');

for my $place ([ $node, undef ], [ $remote, 'there' ])
{
	my ($rows, $via) = @$place;
	my $where = $via // 'here';
	my @sink = $via ? (sink => $via) : ();
	my $target = auto_step('any', @sink)->{action};
	my %plain = (action => $target, compensation => $target);
	my %work = (%take, p => 'SELECT add(1, -5)', '-p' => 'SELECT add(1, 5)');

	# The signals fix the order of the actions.  The sleep makes that of the compensations wrong.
	for my $order ([qw(a p)], [qw(p a)])
	{
		my $id = $node->run_steps(
			[
				signal_step('go a', after => []),
				auto_step('a', @sink),
				signal_step('go p', after => []),
				sql_step('p', %plain, max_attempts => $order->[0] eq 'a' ? 2 : 10_000),
				sql_step('late', after => [ $order->[1] ], compensation => { sleep => '300ms' }),
				refusal_after(qw(a p late)) ],
			%work);
		$node->call('saga_signal', $id, "go $order->[0]");
		$node->await_history($id, qr/ $order->[0]:succeeded/);
		$node->call('saga_signal', $id, "go $order->[1]");
		nothing_is_left($rows, $id, "$where: parallel steps share a row, in the order @$order");
	}

	my $join = q{SELECT undo_join(($1 ->> 'saga_id')::uuid%s), add(1, -10)};
	nothing_is_left(
		$rows,
		$node->run_steps([ auto_step('a', @sink), refusal_after('a') ], %take, a => sprintf $join, $_),
		"a step's function joins again, with the arguments gid$_") for '', q{, 'mine'};

	# The service's branch is the input under its step's name.
	$rows->sql(
		q{CREATE FUNCTION serve(step jsonb) RETURNS int LANGUAGE sql AS $$
			SELECT undo_join((step ->> 'saga_id')::uuid, step -> 'input' ->> (step ->> 'step'));
			SELECT add(1, -10);
			SELECT coalesce((step #>> '{input,status}')::int, 200)
		$$});
	my $receiver = Outbox::Receiver->new;
	$node->http_sink("web_$where", $receiver, topics => '{}');
	$receiver->command('database', $rows->connstr('postgres'));
	$receiver->rules({ call => 'serve' });
	my ($first, $second) =
	  map { http_step($_, sink => "web_$where", compensation => 'auto', undo_via => $via) } qw(s t);

	nothing_is_left(
		$rows,
		$node->run_steps([$first], status => 409),
		'a service commits some work, and then refuses');
	nothing_is_left(
		$rows,
		$node->run_steps([ $first, refusal_after('s') ], %take, s => 'mine'),
		'it joins under a name of its own');
	nothing_is_left(
		$rows,
		$node->run_steps(
			[ $first, sql_step('p', %plain, max_attempts => 2), $second, refusal_after('t') ], %work),
		'or under none, on both sides of a plain step');

	my $id = $node->run_steps([ $first, sql_step('p', %plain), refusal_after('p') ], %work);
	nothing_is_left($rows, $id, 'a plain step after the last of them');
	like($node->history($id), qr/ p:succeeded/, 'may write its rows');
}

$node->sql(
	q{CREATE FUNCTION refund(jsonb) RETURNS void LANGUAGE sql RETURN add(2, 5);
	CREATE FUNCTION undecided(jsonb) RETURNS jsonb LANGUAGE sql RETURN '{}'::jsonb});
my $id = $node->sql(q{SELECT saga_begin(timeout => '1h')});
$node->sql("SELECT undo_join('$id', 'mine'), add(1, -10)");
$node->call('saga_cancel', $id);
nothing_is_left($node, $id, 'an application joins under a name of its own');

$id = $node->sql(q{SELECT saga_begin(timeout => '1h')});
$node->sql("SELECT undo_join('$id'), add(1, -10)");
$node->call('saga_add_branch', $id, { compensation => { sql => 'refund' } });
$node->sql('SELECT add(2, -5)');
$node->sql("SELECT undo_join('$id'), add(2, -10)");
$node->call('saga_cancel', $id);
nothing_is_left($node, $id, 'it joins before and after a plain branch');

$id = $node->run_steps([ signal_step('go'), auto_step('a') ]);
$node->refuses(
	"SELECT undo_join('$id')",
	qr/no step that is undone automatically/,
	'a saga cannot be joined while nothing would release the rows');

$id = $node->run_steps(
	[
		auto_step('a', sink => 'there'),
		two_phase_step('p', 'there'),
		auto_step('c', sink => 'there', timeout => '2s', max_attempts => 2),
		refusal_after('c') ],
	%take,
	p => 'SELECT add(1, -5)');
nothing_is_left($remote, $id, 'a prepared step does not keep a later one from being undone');

$_->finish for $node, $remote;
done_testing();
