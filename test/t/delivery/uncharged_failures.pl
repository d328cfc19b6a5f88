# Messages whose failures cost no attempt can still be got out of the way.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

for my $status (410, 429)
{
	my $sink = "s$status";
	$node->http_sink($sink, $receiver, concurrency => 1);
	$receiver->rules({ body => 1, status => $status, headers => { 'retry-after' => 1 } });
	my $id = $node->enqueue($sink, 1, key => 'a');
	$node->enqueue($sink, 2, key => 'b');
	$node->becomes("SELECT outbox_discard('$sink', '$id')", 1, "one that gets $status is discarded");
	$node->sql("SELECT outbox_resume('$sink')");
	$node->drain($sink);
	is($receiver->accepted($sink), '2', 'and the sink goes on');
}

$node->http_sink('t', $receiver, timeout => '1h');

# When a connection that it has reused dies, libcurl sends again within the same attempt.
$receiver->rules({ status => 500, headers => { connection => 'close' }, times => 1 }, { fault => 'hang' });
my $id = $node->enqueue('t', 1, key => 'k');
$receiver->await_count('t', open => 1);
is($node->sql("SELECT outbox_discard('t', '$id')"), 1, 'a retry is discarded in flight');
$node->alter_sink('t', timeout => '2h');
$node->sync;
$receiver->command('down');
$receiver->rules;
$receiver->command('up');
$node->enqueue('t', 2, key => 'k');
$node->drain('t');
is($receiver->accepted('t'), '2', 'and is not sent again when that attempt fails');

$node->finish;
done_testing();
