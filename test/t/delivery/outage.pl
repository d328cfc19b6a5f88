# While a whole sink is down, the breaker leaves its backlog in the log and spends no attempts.
# With two attempts and a short backoff, many probes stand for an outage of hours.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

my $parked = 'SELECT count(*) FROM saga_outbox.parked';

$node->http_sink('refused', $receiver, max_attempts => 2);
$receiver->command('down');
$node->enqueue_range('refused', 1, 5000, 'n % 500');
$node->sink_shows('refused', 'state, pending, last_error IS NOT NULL',
	'down|5000|t', 'a refused connection');
$node->health_reports('sink', 'refused', 'health names the sink');
is($node->outbox_wait('refused', '1s'), 'f', 'outbox_wait times out');
cmp_ok($node->sql($parked), '<=', 64, 'no more is parked than was in flight');
$receiver->command('up');
$node->drain('refused');
$node->sink_shows('refused', 'state, delivered, dead',
	'active|5000|0', 'the backlog drains by itself');
is($receiver->count('refused', 'requests'), 5000, 'each message once');

for my $status (500, 503)
{
	my $sink = "failing$status";
	$node->http_sink($sink, $receiver, max_attempts => 2, max_backoff => '40ms');
	$receiver->rules({ status => $status });
	$node->enqueue_range($sink, 1, 3000, 'n % 300');
	$node->sink_shows($sink, 'state', 'down', "$status across keys opens the breaker");

	my $lsn = $node->lsn('insert');
	$receiver->await_count($sink, requests => $receiver->count($sink, 'requests') + 40);
	cmp_ok($node->sql("SELECT pg_current_wal_insert_lsn() - '$lsn'"),
		'<', 200_000, 'probes write little WAL');
	cmp_ok($receiver->count($sink, 'requests'), '<', 1000, 'the backlog is not tried');
	cmp_ok($node->sql($parked), '<', 1000, 'nor copied');
	$node->sink_shows($sink, 'dead', 0, 'and nothing dies');

	$receiver->rules;
	$node->drain($sink);
	my %latest;
	my @overtaken =
	  grep { my $late = ($latest{ $_ % 300 } // 0) > $_; $latest{ $_ % 300 } = $_; $late }
	  split / /, $receiver->accepted($sink);
	is($receiver->count($sink, 'accepted'), 3000, 'everything arrives afterwards');
	is("@overtaken", '', 'in key order');
}

# The probe must not be the same poisoned message for ever.
$node->http_sink('mixed', $receiver, max_attempts => 3, concurrency => 1);
$receiver->rules(map { +{ body => $_, status => 500 } } 1 .. 12);
$node->enqueue_range('mixed', 1, 30, 'n');
$receiver->gets('mixed', "@{[ 13 .. 30 ]}", 'a run of poisoned messages does not stop the sink');
$node->sink_shows('mixed', 'state, dead', 'active|12', 'and they end as dead letters');

$node->finish;
done_testing();
