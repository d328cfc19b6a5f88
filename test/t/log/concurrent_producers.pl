# dedupe_key and lock_key, between transactions that overlap.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver, topics => '{t,u}');

my $id = $node->enqueue('t', 1, dedupe_key => 'a');
is($node->enqueue('t', -1, dedupe_key => 'a'), $id, 'a repeated dedupe_key returns the first id');
isnt($node->enqueue('u', 2, dedupe_key => 'a'), $id, 'on the same topic only');
$node->crash;
is($node->enqueue('t', -2, dedupe_key => 'a'), $id, 'also after a crash');

my ($leader, $follower) = map { $node->session } 1, 2;

# The follower's call must wait for the leader's transaction. Returns the ids of both.
sub race
{
	my ($leading, $following, $ending) = @_;
	my $first = $leader->query_safe("BEGIN; SELECT outbox_enqueue($leading)");
	$follower->query_until(qr/started/,
		"\\echo started\nSELECT outbox_enqueue($following) AS id \\gset\n");
	$node->becomes('SELECT count(*) FROM pg_locks WHERE NOT granted', 1, "waits: $following");
	$leader->query_safe($ending);
	return ($first, $follower->query_safe('\echo :id'));
}

my @ids = race(q{'t', '3', dedupe_key => 'b'}, q{'t', '-3', dedupe_key => 'b'}, 'COMMIT');
is($ids[1], $ids[0], 'the loser of a race gets the id of the winner');
@ids = race(q{'t', '-4', dedupe_key => 'c'}, q{'t', '4', dedupe_key => 'c'}, 'ROLLBACK');
isnt($ids[1], $ids[0], 'a rollback frees the dedupe_key');
$node->drain('t');
is($receiver->accepted_set('t'), '1 2 3 4', 'one message is delivered for each');

$node->http_sink('turns', $receiver);
race(
	q{'turns', '1', key => 'k', lock_key => true},
	q{'turns', '3', key => 'k', lock_key => true},
	q{SELECT outbox_enqueue('turns', '2', key => 'k'); COMMIT});
$node->drain('turns');
is($receiver->accepted('turns'), '1 2 3', 'lock_key makes transactions take turns');

$leader->query_safe(q{BEGIN; SELECT outbox_enqueue('turns', '-1', key => 'k', lock_key => true)});
$node->enqueue('turns', 4, key => 'other', lock_key => 'true');
$receiver->gets('turns', '1 2 3 4', 'another key does not wait');
$_->quit for $leader, $follower;

$node->finish;
done_testing();
