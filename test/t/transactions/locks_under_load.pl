# Many sagas that hold locks start at once, with default options.  Those that wait for a lock must
# not keep out the calls that would release it.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my @banks = map {
	Outbox::Coordinator->launch(
		name => $_,
		conf => [ 'max_connections = 100', 'max_prepared_transactions = 64' ])
} qw(north south);
for my $bank (@banks)
{
	$bank->sql(
		q{CREATE TABLE counters AS SELECT generate_series(0, 9999) AS id, 0 AS n;
		ALTER TABLE counters ADD PRIMARY KEY (id);
		CREATE FUNCTION count_up(step jsonb) RETURNS void LANGUAGE sql AS
			'UPDATE counters SET n = n + 1 WHERE id = (step -> ''input'')::int';
		SELECT undo_track('counters')});
	$node->link_to($bank->name, $bank);
}

sub define ($name, %style)
{
	return $node->call(
		'saga_define',
		$name,
		[
			map { { name => $_, action => { sink => $_, function => 'count_up' }, %style } }
			  qw(north south) ]);
}

sub all_count ($name, $count, $rows)
{
	$_->sql('UPDATE counters SET n = 0 WHERE n > 0') for @banks;
	$node->sql(
		"SELECT count(saga_start('$name', to_jsonb($rows))) FROM generate_series(1, $count) i");
	my $ended = 0;
	while ($ended < $count)
	{
		my $before = $ended;
		wait_until(
			"more of $name have ended",
			sub {
				$ended =
				  $node->sql("SELECT count(ended_at) FROM saga_outbox.sagas WHERE name = '$name'");
				$ended == $count || $ended >= $before + 100;
			});
	}
	my $completed = $node->sql(
		"SELECT count(*) FROM saga_outbox.sagas WHERE name = '$name' AND state = 'completed'");
	note "$completed of $count completed";
	cmp_ok($completed, '>', 0.9 * $count, "$name: all end, and few give up");
	is($_->sql('SELECT sum(n) FROM counters') . ' ' . $_->held, "$completed 0", 'each counts once')
	  for @banks;
	return;
}

define($_, two_phase => JSON::PP::true) for 'two-phase, cold', 'two-phase, hot';
define('undo, cold', compensation => 'auto');
all_count('two-phase, cold', 3000, 'i');
all_count('two-phase, hot', 2000, 'CASE WHEN i % 4 = 0 THEN i % 5 ELSE i END');
all_count('undo, cold', 2000, 'i');

$_->finish for $node, @banks;
done_testing();
