# Whatever is done to a captured table, its messages rebuild it, or else the operation is refused.
#
# CHAOS_SEED picks the statements, and CHAOS_ROUNDS is the number of tables of each form.

use strict;
use warnings;

use Outbox::Test;

my $seed = $ENV{CHAOS_SEED} // 1;
my $node = Outbox::Coordinator->launch(conf => ['autovacuum = off', 'jit = off']);
$node->load($_) for qw(replay.sql capture_random.sql);

my $tables = 0;
for my $form (qw(plain partitioned child))
{
	for my $round (1 .. $ENV{CHAOS_ROUNDS} // 4)
	{
		my $choose = $round % 2 ? 'false' : 'true';
		$tables++;
		my (undef, undef, $error) = $node->psql(
			'postgres',
			"SET client_min_messages = warning; SET timezone = 'Asia/Kolkata';
			 SELECT setseed(1.0 / (1000 * $seed + $tables));
			 CALL random_round('$form.$round', '$form', $choose, 60)");
		is($error, '', "$form table $round is rebuilt after every step") or BAIL_OUT("seed $seed");
	}
}

is( $node->sql(
		q{SELECT string_agg(action, ', ' ORDER BY action)
		  FROM (SELECT action FROM tally GROUP BY 1 HAVING NOT bool_or(outcome = 'done')) never}),
	'inherit, unlog',
	'only what no message can tell is always refused');
cmp_ok($node->sql(q{SELECT count(DISTINCT action) FROM tally WHERE outcome = 'done'}),
	'>=', 18, 'and the rest was done');
cmp_ok($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE payload ->> 'cause' = 'trigger'}),
	'>', 0, 'with triggers that changed rows again');

$node->finish;
done_testing();
