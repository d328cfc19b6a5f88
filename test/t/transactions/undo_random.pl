# Random statements in global transactions.  After each rollback, all tables are as they were.
#
# CHAOS_SEED picks the statements, and CHAOS_ROUNDS is the number of hundreds of transactions.

use strict;
use warnings;

use Outbox::Test;

my $seed = $ENV{CHAOS_SEED} // 1;
my $rounds = 100 * ($ENV{CHAOS_ROUNDS} // 6);

my $node = Outbox::Coordinator->launch(extension => 0, conf => ['autovacuum = off']);
$node->sql('CREATE EXTENSION saga_outbox');
$node->load($_) for qw(undo.sql undo_random.sql);

my ($restored) = $node->sql("SELECT setseed(1.0 / $seed); CALL random_rounds($rounds)") =~ /(\d+)/;
cmp_ok($restored, '>', 0.9 * $rounds, 'every rollback is exact, and most had something to undo');

SKIP:
{
	skip 'this server was built without XML', 1 if $node->psql('postgres', q{SELECT '<a/>'::xml});
	is(
		$node->sql(
			q{CREATE TABLE pages AS SELECT 1 AS id, 'a<b/>'::xml AS x;
			ALTER TABLE pages ADD PRIMARY KEY (id);
			SELECT undo_track('pages') \gset
			SET xmloption = document;
			CALL undo('DELETE FROM pages');
			TABLE pages}),
		'1|a<b/>',
		'XML that is no document comes back too');
}

$node->finish;
done_testing();
