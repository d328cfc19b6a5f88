# Backoff, attempts and outbox_retry_now.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

$receiver->rules({ status => 500 });
$node->http_sink('doubling', $receiver, backoff => '100ms', max_backoff => '1h', max_attempts => 5);
my $id = $node->enqueue('doubling', 1);
$node->delivery_shows($id, 'status, attempts', 'dead|5', 'a message dies after max_attempts');
is_deeply([map { $_->{id} } $receiver->requests('doubling')], [($id) x 5], 'each with the same id');

# Jitter takes off up to a quarter. The two clocks may round differently.
my @intervals = $receiver->intervals('doubling');
cmp_ok($intervals[$_], '>=', 75 * 2**$_ - 2, "wait $_ is long enough") for 0 .. 3;

$node->http_sink('capped', $receiver, backoff => '10ms', max_backoff => '10ms', max_attempts => 70);
$id = $node->enqueue('capped', 1);
$node->delivery_shows($id, 'status, attempts', 'dead|70', 'max_backoff stops the doubling');
$id = $node->enqueue('capped', 2, max_attempts => 2);
$node->delivery_shows($id, 'status, attempts', 'dead|2',
	'a message may bring its own max_attempts');

$receiver->rules({ status => 400 });
$node->http_sink('slow', $receiver, backoff => '1h', max_backoff => '1h');
$node->enqueue_range('slow', 1, 50);
my $retrying = q{FROM saga_outbox.deliveries WHERE sink = 'slow' AND status = 'retrying'};
$node->becomes("SELECT count(*), max(attempts) $retrying", '50|1', '400 is retried too');
is(
	$node->sql(
		"SELECT min(next_attempt_at) > now() + '40 min', max(next_attempt_at) <= now() + '1h',
		        max(next_attempt_at) - min(next_attempt_at) > '5 min' $retrying"),
	't|t|t',
	'jitter spreads the retries over the last quarter of the backoff');
$node->sink_shows('slow', q{state, last_error ~ '400'},
	'active|t', 'refusals do not open the breaker');

$node->restart;
$node->enqueue('slow', 51);
$node->becomes("SELECT count(*) $retrying", 51, 'the sink goes on after a restart');
is($receiver->count('slow', 'requests'), 51, 'and the backoff holds');

$receiver->rules;
$node->sql(q{SELECT outbox_retry_now('slow')});
$receiver->gets('slow', "@{[ 1 .. 51 ]}", 'outbox_retry_now skips the backoff');
$node->sink_shows('slow', 'pending, delivered, dead', '0|51|0', 'the counters agree');

$node->finish;
done_testing();
