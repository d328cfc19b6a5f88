# outbox_replay sends retained history again.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink($_, $receiver, topics => '{a,b}') for qw(t bystander);

my @ids = map { $node->enqueue($_ % 2 ? 'a' : 'b', $_, key => 'k') } 1 .. 4;
my $cut = $node->sql('SELECT now()');
$node->enqueue('a', 5, key => 'k');
$node->enqueue('unrelated', 6, key => 'k');
$node->drain('t');

# Returns the count that the call gave, and then the bodies that it caused to be sent.
sub replay
{
	my ($arguments) = @_;
	my $sent = $receiver->count('t', 'requests');
	my $count = $node->sql("SELECT outbox_replay('t', $arguments)");
	$node->drain('t');
	my @bodies = map { $_->{body} } $receiver->requests('t');
	return "$count: @bodies[ $sent .. $#bodies ]";
}

is(replay(q{'-infinity'}), '5: 1 2 3 4 5', 'what the sink takes is resent in key order');
is(replay("'$cut'"), '1: 5', 'since');
is(replay("'-infinity', until => '$cut'"), '4: 1 2 3 4', 'until');
is(replay(q{'-infinity', topics => '{b}'}), '2: 2 4', 'topics');
is(replay('now()'), '0: ', 'an empty period');
is(($receiver->requests('t'))[-1]{id}, $ids[3], 'a replayed message keeps its id');
is($receiver->count('bystander', 'requests'), 5, 'other sinks get nothing again');
$node->refuses(q{SELECT outbox_replay('t', NULL)}, qr/since/, 'NULL is not "from the beginning"');

$node->http_sink('late', $receiver, topics => '{a}');
$node->sql(q{SELECT outbox_pause('late'), outbox_replay('late', '-infinity')});
$node->crash;
$node->sql(q{SELECT outbox_resume('late')});
$receiver->gets('late', '1 3 5', 'a replay reaches back before the sink, and survives a crash');

$node->finish;
done_testing();
