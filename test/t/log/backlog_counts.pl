# A large backlog is counted from the topic counts of its blocks, and the count is exact all the same.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['saga_outbox.dispatchers = 2']);
my $receiver = Outbox::Receiver->new;

sub paused_sink ($name, %options)
{
	$node->http_sink($name, $receiver, format => 'batch', batch_size => 1000, %options);
	return $node->sql("SELECT outbox_pause('$name')");
}

sub enqueue ($count, $topic = q{'t' || n % 3})
{
	$node->sql(
		"SELECT count(outbox_enqueue($topic, to_jsonb(n), key => n::text, headers => jsonb_build_object('odd', n % 2)))
		 FROM generate_series(1, $count) n");
	return $node->sync;
}

sub backlog ($sink) { return $node->sql("SELECT pending FROM saga_outbox.sinks WHERE name = '$sink'"); }

sub counts_agree ($name)
{
	my $columns = 'SELECT name, pending, oldest_pending_at FROM saga_outbox.sinks';
	my $expected = $node->sql(
		q{SELECT sink, count(*), min(enqueued_at) FROM saga_outbox.deliveries
		  WHERE status = 'pending' GROUP BY 1 ORDER BY 1});
	is($node->sql("$columns ORDER BY 1"), $expected, "$name: all sinks at once");
	return is($node->sql(join ';', map { "$columns WHERE name = '$_'" } $expected =~ /^(\w+)/mg),
		$expected, "$name: one by one");
}

paused_sink('everything', topics => '{*}');
paused_sink('some', topics => '{t1,t2}', split => 'false');

# Its message has the oldest time and the lowest position, and is in a later block.
my $session = $node->session;
$session->query_safe(q{BEGIN; SELECT outbox_enqueue('t1', '0')});
enqueue(10_000);
$node->sql(q{BEGIN; SELECT count(outbox_enqueue('t1', '0')) FROM generate_series(1, 100); ROLLBACK});
$session->query_safe('COMMIT');
$session->quit;
enqueue(20_000);
is(backlog('everything'), 30_001, 'a split sink counts each message once');
counts_agree('with holes and a late commit');

$node->sql('UPDATE saga_outbox.censuses SET counts[1] = counts[1] + 1');
cmp_ok(backlog('everything'), '>=', 30_003, 'the blocks that no share has entered are not read');
$node->sql('UPDATE saga_outbox.censuses SET counts[1] = counts[1] - 1');

paused_sink('late', topics => '{t0}');
$node->sql(q{SELECT outbox_alter_sink('some', topics => '{t0}')});
enqueue(20_000);
counts_agree('with subscriptions that begin and end inside a block');

# The share that has this key stops in the first block, and the other goes on.
$receiver->rules({ key => '5', fault => 'hang' });
$node->http_sink('uneven', $receiver, topics => '{t2}', start => 'earliest', concurrency => 2, timeout => '1h');
$node->becomes(q{SELECT max(ordinal) FROM saga_outbox.progress WHERE sink_id = 4 AND unsettled = '{}'}, 50_001, 'one share is done');
$receiver->await_key('uneven', '5');
$node->sync;
counts_agree('with shares that are far apart');
$receiver->recover;
$node->sql(q{SELECT outbox_drop_sink('uneven', force => true)});

paused_sink('odd', topics => '{*}', match_headers => { odd => 1 });
enqueue(20_000);
enqueue(10_000, q{'own.' || n});
is(backlog('odd'), 15_000, 'a filter on headers applies');
counts_agree('with that, and a topic for each message');

$node->sql('SELECT outbox_drop_sink(name, force => true) FROM saga_outbox.sinks');
$node->reconfigure('saga_outbox.retention', '100ms');
$node->becomes('SELECT count(*) FROM saga_outbox.censuses', 0, 'topic counts go with the log');

$node->finish;
done_testing();
