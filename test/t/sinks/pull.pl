# A pull sink's leases, wake-ups and life cycle. test/sql/pull.sql has the single-session cases.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;

sub leasing ($sink, $arguments = '')
{
	return
	  "SELECT string_agg(payload::text || '#' || attempt, ' ') FROM outbox_lease('$sink' $arguments)";
}

sub lease ($sink, $arguments = '') { return $node->sql(leasing($sink, $arguments)); }

sub ack ($sink, $id) { return $node->call('outbox_ack', $sink, "{$id}"); }

$node->sink('q', 'pull', backoff => '1h', max_attempts => 3);
my $id = $node->enqueue('q', 1);
$node->sync;    # a lease waits only briefly for a dispatcher that is starting
is(lease('q', q{, lease => '1ms'}), '1#1', 'a short lease');
$node->becomes(leasing('q', q{, lease => '1ms'}), '1#2', 'ends, and the message returns at once');
$node->delivery_shows($id, 'attempts', 2, 'each time at the cost of an attempt');
is(ack('q', $id), 1, 'a late acknowledgement counts if it is the first');

$id = $node->enqueue('q', 2, max_attempts => 1);
lease('q', q{, lease => '1ms'});
$node->delivery_shows($id, q{status, last_error ~ 'lease ended'}, 'dead|t', 'the last lease ends');
$node->refuses("SELECT outbox_ack('q', '{$id}')", qr/not leased/, 'then it is too late');
$node->call('outbox_redrive', 'q', $id);
is(lease('q'), '2#1', 'a redriven message can be leased');
ack('q', $id);

$id = $node->enqueue('q', 3);
my $worker = $node->session;
$worker->query_safe(
	q{BEGIN; SELECT outbox_ack('q', array_agg(id)) FROM outbox_lease('q', lease => '1s')});
$node->becomes(
	"SELECT max(xact_start) < now() - interval '1.1s' FROM pg_stat_activity
	WHERE state = 'idle in transaction'", 't', 'a lease runs out');
is(lease('q'), '', 'but does not end while its acknowledgement is open');
$worker->query_safe('COMMIT');
$node->delivery_shows($id, 'status, attempts', 'delivered|1', 'which then counts');

$id = $node->enqueue('q', 4);
$worker->query_safe('BEGIN; ' . leasing('q', q{, lease => '1h'}));
$worker->quit;
$node->becomes(leasing('q'), '4#2', "a lost connection gives its transaction's leases up");

$node->alter_sink('q', concurrency => 2);
is(lease('q'), '', 'a lease outlasts a change of options');
is(ack('q', $id), 1, 'and can be acknowledged');
$node->enqueue_range('q', 5, 7);
is(lease('q'), '5#1 6#1', 'concurrency limits the leases');
$node->sql(q{SELECT outbox_drop_sink('q', force => true)});
$node->refuses(leasing('q'), qr/does not exist/, 'a sink can be dropped under its consumers');

$node->sink('q', 'pull');
for my $case (["outbox_pause('q')", "outbox_resume('q')"], ['outbox_hold()', 'outbox_activate()'])
{
	my ($stop, $go) = @$case;
	my @ids = map { $node->enqueue('q', $_) } 1, 2;
	is(lease('q', ', 1'), '1#1', 'one of two is leased');
	$node->sql("SELECT $stop");
	is(lease('q'), '', "$stop: no more are");
	is(ack('q', $ids[0]), 1, 'but it can be acknowledged');
	$node->sql("SELECT $go");
	is(lease('q'), '2#1', "$go: only the other is left");
	ack('q', $ids[1]);
}

$id = $node->enqueue('q', 1, key => 'k', expires_at => \q{now() + '300ms'});
my $next = $node->enqueue('q', 2, key => 'k');
$node->delivery_shows($id, 'status', 'expired', 'a message expires on offer');
$node->becomes(leasing('q'), '2#1', 'and frees its key');
ack('q', $next);

$node->sink('woken', 'pull', channel => 'mail', backoff => '10ms');
my $listener = $node->session;
$listener->query_safe('LISTEN mail');

sub is_woken ($name)
{
	return eventually(sub { $listener->query_safe('SELECT 1') =~ /payload "(.*)"/ ? $1 : '' },
		'woken', $name);
}

my @ids = split /\n/,
  $node->sql(q{SELECT outbox_enqueue('woken', to_jsonb(n), 'k') FROM generate_series(1, 2) n});
is_woken('a message wakes the listeners');
is(lease('woken'), '1#1', 'who find it');
ack('woken', $ids[0]);
is_woken("so does a key's next message");
is(lease('woken'), '2#1', 'which they find');
$node->call('outbox_nack', 'woken', $ids[1]);
is_woken('and a retry');
is(lease('woken', q{, lease => '100ms'}), '2#2', 'which they find');
is_woken('and the end of a lease');
$listener->quit;
$node->sql(q{SELECT outbox_drop_sink('woken', force => true)});

# More than the dispatcher holds in memory, and some of them leased.
$node->enqueue_range('q', 1, 20000, 'n % 5000');
my $held = $node->sql(q{SELECT array_agg(id) FROM outbox_lease('q', 10, '1h')});
$node->reconfigure('saga_outbox.retention', '1s');
$node->becomes(q{SELECT count(*) > 19000 FROM saga_outbox.parked}, 't', 'retention comes round');
is($node->call('outbox_ack', 'q', $held), 10, 'leases outlast it');
$node->becomes('SELECT count(*) FROM saga_outbox.log',
	0, 'a sink with no consumer does not pin the log');
$node->sql(q{CREATE TABLE got (n serial, key text, value int)});
$node->becomes(
	q{WITH leased AS (SELECT * FROM outbox_lease('q', 5000)),
		kept AS (INSERT INTO got (key, value) SELECT key, payload::int FROM leased)
	  SELECT outbox_ack('q', array_agg(id)) FROM leased \gset
	  SELECT count(*), count(DISTINCT value), count(*) FILTER (WHERE value < before)
	  FROM (SELECT value, lag(value) OVER (PARTITION BY key ORDER BY n) AS before FROM got) g},
	'19990|19990|0',
	'and loses neither messages nor their order');
$node->becomes('SELECT count(*) FROM saga_outbox.receipts', 0, 'no receipt is left');

$node->finish;
done_testing();
