# The examples in the manual's pages on concepts, messages and sinks work as they are written.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Remote;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Remote->launch;
my $receiver = Outbox::Receiver->new;
my %here = (
	'https://billing.example/' => $receiver->url(''),
	'https://id.example/' => $receiver->url(''),
	'/run/secrets/billing' => replace_file(scratch_path('billing'), 'from-a-file'),
	'host=ledger.example' => 'host=127.0.0.1 port=' . $remote->port,
	'"password": "..."' => '"password": "hunter2"');

sub sql_of ($page) { return manual_blocks($page, 'sql', %here); }

sub json_of ($page) { return manual_blocks($page, 'json', %here); }

sub pay () { return $node->enqueue('order.paid', '{"order_id": 42}', key => 42); }

sub deliver ()
{
	pay();
	$node->drain('billing');
	return ($receiver->requests('events'))[-1];
}

my ($billing, $paid, $saga, $hold) =
  manual_blocks('concepts', 'sql', 'https://billing.example/events' => $receiver->url('first'));
$node->sql(
	"CREATE TABLE orders (id int PRIMARY KEY, status text, note text); INSERT INTO orders VALUES (42, 'new');
	 $billing $paid");
$node->drain('billing');
is($receiver->accepted('first'), '{"order_id": 42}', 'concepts.md: the message arrives');

$node->sql("CREATE FUNCTION $_(jsonb) RETURNS void LANGUAGE sql AS ''")
  for qw(reserve_stock release_stock ship_order);
my $fulfilled = (split /\n/, $node->sql($saga))[-1];
$node->ends($fulfilled, 'completed: reserve:succeeded charge:succeeded ship:succeeded', 'the saga completes');

my ($stop, $go_on) = split /\n/, $hold;
$receiver->rules({ path => '/first/charge', status => 402 });
$node->sql($stop);
my $refused = $node->start_saga('fulfil_order');
$node->sink_shows('billing', 'state', 'held', 'the database is held');
$node->sql($go_on);
$node->ends($refused, 'compensated: reserve:succeeded charge:refused -reserve:succeeded',
	'and once it is activated, a refused charge releases the stock');
$node->call('outbox_drop_sink', 'billing');

my ($create) = sql_of('http');
$node->sql($create);
is(deliver()->{body}, '{"order_id": 42}', 'http.md: the message arrives');
is($receiver->verified('events', $create =~ /(whsec_[^"]+)/), 1, 'signed');
$receiver->rules({ path => '/token', text => '{"access_token": "abc"}' });
$node->call('outbox_alter_sink', 'billing', json_of('http'));
is(deliver()->{authorization}, 'Bearer abc', 'and with a token');
$node->call('outbox_drop_sink', 'billing');

my ($life_cycle) = sql_of('sinks');
my ($from_file, $envelope) = json_of('sinks');
$node->sql($life_cycle);
is($node->sql('TABLE saga_outbox.sinks'), '', 'sinks.md: a sink comes and goes');
$node->call('outbox_create_sink', 'billing', 'http', $from_file);
$node->alter_sink('billing', format => 'envelope');
my $request = deliver();
is($request->{authorization}, 'Bearer from-a-file', 'a secret is read from a file');
my ($sent, $shown) = map { decode_json($_) } $request->{body}, $envelope;
s/[0-9a-f]+/x/g for @$sent{qw(id enqueued_at)}, @$shown{qw(id enqueued_at)};
is_deeply($sent, $shown, 'the envelope is as shown');
$node->call('outbox_drop_sink', 'billing');

my $booking = q{CREATE TABLE booked (payload jsonb); GRANT ALL ON booked TO PUBLIC;
	CREATE FUNCTION %s(jsonb) RETURNS void LANGUAGE sql AS $$INSERT INTO booked VALUES ($1 -> 'payload')$$};
my ($local, $other, $receipts) = sql_of('databases');
$remote->sql('CREATE DATABASE ledger OWNER shop');
$remote->use_database('ledger')->sql(sprintf "SET ROLE shop; $receipts $booking", 'book_order');
$node->sql(sprintf($booking, 'grant_points') . "; $local $other");
pay();
$_->becomes('TABLE booked', '{"order_id": 42}', 'databases.md: ' . $_->name) for $node, $remote;

my ($queue, $consume) = sql_of('pull');
$node->sql("CREATE TABLE outgoing_mail (payload jsonb); $queue");
pay();
$node->sql($consume);
is($node->sql('TABLE outgoing_mail'), '{"order_id": 42}', 'pull.md: the work is done');
is($node->outbox_wait('mailer'), 't', 'and the message delivered');

my ($listen, $catch_up) = sql_of('notify');
my $listener = $node->session;
$listener->query_safe($listen);
$node->enqueue_range('order.bulk', 1, 42);
$node->drain('live');
like($listener->query_safe('SELECT 1'), qr/"orders" with payload.*order\.bulk/, 'notify.md: heard');
$listener->quit;
like($node->sql($catch_up), qr/\A0+2b\|order\.bulk\|/, 'and read from after the cursor');

my ($capture) = grep { /outbox_capture/ } sql_of('capture');
$node->sql("UPDATE orders SET status = 'new'; $capture UPDATE orders SET status = 'paid'");
is_deeply(
	decode_json(
		$node->sql(q{SELECT payload FROM saga_outbox.messages WHERE topic = 'order.changed'})),
	decode_json(join '', grep { /"status"/ } json_of('capture')),
	'capture.md: a change is captured as shown');

$_->finish for $node, $remote;
done_testing();
