# With several dispatchers a sink is split by key or assigned whole, and still behaves as one.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['saga_outbox.dispatchers = 3']);
my $receiver = Outbox::Receiver->new;

sub alerts ($kind, $sink)
{
	return "SELECT count(*) FROM saga_outbox.messages
		WHERE topic = 'saga_outbox.alert.$kind' AND payload ->> 'sink' = '$sink'";
}

$node->http_sink('orders', $receiver, concurrency => 7);
$node->is_assigned('orders', '0 1 2', 'a sink is split among all');
$receiver->rules({ status => 500, chance => 0.05, jitter => 3 }, { jitter => 3 });
$node->enqueue_range('orders', 0, 2999, 'n % 100');
$node->drain('orders');
$receiver->has_in_key_order('orders', 2999, 100, 'each message arrives, in the order of its key');
cmp_ok($receiver->count('orders', 'peak'), '<=', 7, 'within the concurrency of the sink');
is($node->sql('SELECT count(*) FROM saga_outbox.progress WHERE delivered > 500'), 3, 'and each does its part');
is($node->sql('SELECT name, state, pending, delivered FROM saga_outbox.sinks'),
	'orders|active|0|3000', 'the view has one row, with their sum');

$receiver->rules;
$node->sql("SELECT outbox_pause('orders')");
my $before = $receiver->count('orders', 'requests');
$node->enqueue_range('orders', 3000, 3099, 'nullif(n % 100, 7)');
is($node->outbox_wait('orders', '100ms'), 'f', 'a pause stops every share');
is($receiver->count('orders', 'requests'), $before, 'so nothing is sent');
is($node->sql('SELECT status, count(*) FROM saga_outbox.deliveries GROUP BY 1 ORDER BY 1'),
	"delivered|3000\npending|100", 'each delivery is shown once');
is($node->sql("SELECT outbox_replay('orders', '-infinity')"), 3000, 'a replay takes what has been sent');
$node->sql("SELECT outbox_resume('orders')");
$node->drain('orders');
is($receiver->count('orders', 'requests') - $before, 3100, 'and only one dispatcher sends each again');

$node->sql('SELECT outbox_hold()');
$node->becomes("SELECT count(*) FROM pg_stat_activity WHERE query = 'held'", 3, 'a hold reaches all');
$node->enqueue_range('orders', 3100, 3199);
$node->sql('SELECT outbox_activate()');
$node->drain('orders');
is($receiver->count('orders', 'accepted'), 3200, 'and so does its end');

# Messages that are in memory, in every dispatcher.
$node->http_sink('private', $receiver, concurrency => 3, timeout => '1h');
$receiver->rules({ fault => 'hang' });
$node->enqueue_range('private', 1, 30, 'n');
$receiver->await_count('private', open => 3);
$node->sql("SELECT outbox_redact(id) FROM saga_outbox.messages WHERE topic = 'private'");
$node->sync;
$receiver->recover;
$node->drain('private');
is($receiver->count('private', 'requests'), 3, 'an erasure reaches all');

$node->http_sink('down', $receiver);
$receiver->rules({ status => 503 });
$node->enqueue_range('down', 1, 300, 'n');
$node->becomes('SELECT count(*) FROM saga_outbox.progress WHERE down_alerted', 3, 'all notice an outage');
is($node->sql(alerts('sink_down', 'down')), 1, 'which raises one alert');
$node->reconfigure('saga_outbox.backlog_alert_after', '1ms');
$node->becomes('SELECT count(*) FROM saga_outbox.progress WHERE backlog_alerted', 3, 'all notice an old backlog');
is($node->sql(alerts('old_backlog', 'down')), 1, 'which does too');
$node->sink_shows('down', 'state, pending', 'down|300', 'the view counts every share');
my $attempts = 'SELECT sum(attempts) FROM saga_outbox.parked';
my $spent = $node->sql($attempts);
for my $count (2, 3)
{
	$node->reconfigure('saga_outbox.dispatchers', $count);
	$node->is_assigned('down', join(' ', 0 .. $count - 1), "it is handed over to $count");
	$receiver->await_count('down', requests => $receiver->count('down', 'requests') + 10);
}
$node->sync;
is($node->sql($attempts), $spent, 'which spends no attempts');
is($node->sql(alerts('sink_down', 'down')), 1, 'and raises no alert');
$node->reconfigure('saga_outbox.backlog_alert_after', '1h');
$receiver->rules;
$node->drain('down');
$node->sink_shows('down', 'state', 'active', 'all recover');

$receiver->rules({ status => 400 });
$node->enqueue('down', 0, key => 'poison', max_attempts => 1);
$node->sink_shows('down', 'dead', 1, 'with a dead letter');
$receiver->rules({ status => 503 });
$node->enqueue_range('down', 1, 100);
$node->becomes("SELECT count(*) FROM saga_outbox.progress WHERE state = 'down'", 3, 'in another outage');
$node->sql("SELECT outbox_redact(id) FROM saga_outbox.messages WHERE topic = 'down' AND key IS NULL");
$node->sink_shows('down', 'state, pending', 'active|0', 'shares that are left with nothing to probe with forget it');

$receiver->rules({ status => 410 });
$node->http_sink('gone', $receiver);
$node->enqueue('gone', 0);
$node->sink_shows('gone', 'state', 'paused', 'one share pauses the sink when it is gone');
$node->enqueue_range('gone', 1, 100);
is($node->outbox_wait('gone', '100ms'), 'f', 'and the others');
is($receiver->count('gone', 'requests'), 1, 'send nothing');
is($node->sql(alerts('sink_paused', 'gone')), 1, 'with one alert');
$receiver->rules;

$node->http_sink('limited', $receiver, rate_limit => 100);
$node->is_assigned('limited', '2', 'a sink with a rate limit is assigned whole');
$node->alter_sink('limited', rate_limit => undef, concurrency => 2);
$node->is_assigned('limited', '0 1', 'one without is split as far as its concurrency goes');
$node->alter_sink('limited', split => 'off');
$node->is_assigned('limited', '2', 'unless it says no');
$node->sink('queue', 'pull');
$node->is_assigned('queue', '0', 'a pull sink stays with the first dispatcher');
$node->sink('remote', 'postgres', conninfo => 'host=127.0.0.1 port=' . $node->port, topics => '{}');
$node->is_assigned('remote', '0', 'so does a postgres sink, whose calls may wait for each other');
$node->refuses(
	q{SELECT outbox_alter_sink('queue', '{"split": true}')},
	qr/cannot be split.*of kind pull/s, 'and cannot be split');
$node->refuses(
	q{SELECT outbox_alter_sink('limited', '{"split": true, "rate_limit": 5}')},
	qr/cannot be split.*"rate_limit"/s, 'nor can a rate limit');

$node->http_sink("hook$_", $receiver) for 1 .. 7;
$node->is_assigned('hook4', '0 1 2', 'the eighth sink that can be split is');
$node->is_assigned("hook$_", ($_ + 7) % 3, "later ones are assigned whole: $_") for 5 .. 7;
$node->alter_sink('hook7', split => 'true');
$node->is_assigned('hook7', '0 1 2', 'unless they ask');
$node->enqueue_range("hook$_", 1, 3) for 5 .. 7;
$receiver->gets("hook$_", '1 2 3', "and get their messages: $_") for 5 .. 7;

$node->reconfigure('saga_outbox.retention', '100ms');
$node->becomes('SELECT count(*) FROM saga_outbox.log', 0, 'the log is truncated past a paused sink');
$node->sql("SELECT outbox_resume('gone')");
$receiver->gets('gone', join(' ', 0 .. 100), 'for which every share has parked its messages');

$node->finish;
done_testing();
