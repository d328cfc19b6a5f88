# Dead letters block their key until they are redriven, discarded or marked delivered.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

# Makes a sink at which message 1 fails, with 2 behind it on the same key. Returns the id of 1.
sub poisoned_sink
{
	my ($sink, %options) = @_;
	$node->http_sink($sink, $receiver, max_attempts => 2, %options);
	$receiver->rules({ body => 1, status => 422 });
	my ($id) = map { $node->enqueue($sink, $_, key => 'k') } 1, 2;
	$node->delivery_shows($id, 'status', $options{backoff} ? 'retrying' : 'dead', "$sink: 1 fails");
	$receiver->rules;
	return $id;
}

my $id = poisoned_sink('view');
is(
	$node->sql(
		q{SELECT id, sink, topic, key, payload, attempts, last_error ~ '422' FROM saga_outbox.dead_letters}
	),
	"$id|view|view|k|1|2|t",
	'dead_letters shows the message and the reason');
$node->enqueue('view', 3, key => 'other');
$receiver->gets('view', '3', 'only its own key is blocked');
is($node->outbox_wait('view', '1h'), 'f', 'outbox_wait does not wait for a dead letter');
$node->sink_shows('view', 'pending, delivered, dead', '1|1|1', 'the sink counts it');
$node->health_reports('dead_letters', 'outbox_redrive', 'health says what to do');

my %outcomes = (
	redrive => ['1 2', 'delivered'],
	discard => ['2', 'discarded'],
	mark_delivered => ['2', 'delivered']);
for my $action (sort keys %outcomes)
{
	my ($accepted, $status) = @{ $outcomes{$action} };
	$node->refuses("SELECT outbox_$action('view')",
		qr/everything/, "$action: NULL is not everything");

	for my $state (qw(dead retrying))
	{
		my $sink = "${action}_$state";
		$id = poisoned_sink($sink, $state eq 'dead' ? () : (backoff => '1h', max_backoff => '1h'));
		is($node->sql("SELECT outbox_$action('view', '$id')"), 0,
			"$sink: not through another sink");
		is($node->sql("SELECT outbox_$action('$sink', '$id')"), 1, "$sink: one message");
		$node->drain($sink);
		is($receiver->accepted($sink), $accepted, "$sink: the key goes on, in order");
		$node->delivery_shows($id, 'status', $status, "$sink: it is $status");
		is($node->sql("SELECT outbox_$action('$sink', '$id')"), 0, "$sink: a repeat does nothing");
	}
}

poisoned_sink('skip', on_dead_letter => 'skip');
$receiver->gets('skip', '2', '"on_dead_letter": "skip" lets the key go on');

$receiver->rules({ status => 422 });
$node->enqueue_range('skip', 3, 10);
$node->sink_shows('skip', 'dead', 9, 'more messages die');
$receiver->rules(map { +{ body => $_, status => 422, times => 1 } } 3 .. 10);
$node->sql(q{BEGIN; SELECT outbox_discard('skip', everything => true); ROLLBACK});
is($node->sql(q{SELECT outbox_redrive('skip', everything => true)}), 9, 'everything is redriven');
$receiver->gets('skip', "@{[ 1 .. 10 ]}", 'with new attempts to spend');
$node->sink_shows('view', 'dead', 1, 'other sinks keep their dead letters');

$node->finish;
done_testing();
