# After a crash or the loss of a worker, delivery goes on with no help.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

for my $victim (qw(all postmaster dispatcher))
{
	$node->http_sink($victim, $receiver, timeout => '1h');
	$receiver->rules({ fault => 'hang' });
	$node->enqueue_range($victim, 1, 500, 'n % 10');
	$receiver->await_count($victim, open => 10);
	$receiver->rules;
	$node->crash($victim);

	# No session connects, so nothing but the server's start can have woken the dispatcher.
	$receiver->gets($victim, "@{[ 1 .. 500 ]}", "a backlog drains after a crash of: $victim");
}

$node->http_sink('t', $receiver, timeout => '1h');
$receiver->rules({ fault => 'hang', times => 1 });
my $id = $node->enqueue('t', 1);
$receiver->await_count('t', open => 1);
my $pid = $node->await_worker('dispatcher');
$node->sql("SELECT pg_terminate_backend($pid)");
$receiver->gets('t', '1', 'a send that was cut off by pg_terminate_backend is repeated');
is_deeply([map { $_->{id} } $receiver->requests('t')], [$id, $id], 'with the same id');

# The loop runs in the server, to catch each new dispatcher as early in its start as possible.
$node->sql(
	q{DO $$
	DECLARE
		ended int[] := '{}';
	BEGIN
		WHILE cardinality(ended) < 3 LOOP
			PERFORM pg_stat_clear_snapshot();
			ended := ended || ARRAY(
				SELECT pid FROM pg_stat_activity
				WHERE CASE WHEN backend_type = 'saga_outbox dispatcher' AND pid <> ALL (ended)
				           THEN pg_terminate_backend(pid) END);
			PERFORM pg_sleep(0.0005);
		END LOOP;
	END $$});
$node->enqueue('t', 2);
$receiver->gets('t', '1 2', 'dispatchers that are terminated while starting are replaced');

$node->sql('SELECT pg_cancel_backend(' . $node->await_worker('dispatcher') . ')');
$node->enqueue('t', 3);
$receiver->gets('t', '1 2 3', 'pg_cancel_backend does not stop delivery');

$pid = $node->await_worker('launcher');
$node->sql("SELECT pg_terminate_backend($pid)");
$node->await_worker('launcher', $pid);
$node->enqueue('t', 4);
$receiver->gets('t', '1 2 3 4', 'the launcher is replaced too');
$node->becomes(
	q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'saga_outbox dispatcher'},
	1, 'and starts no second dispatcher');

# The shutdown in finish() must not wait for this request.
$receiver->rules({ fault => 'hang' });
$node->enqueue('t', 5);
$receiver->await_count('t', open => 1);

$node->finish;
done_testing();
