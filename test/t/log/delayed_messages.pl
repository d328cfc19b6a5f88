# Delayed messages, outbox_cancel and expiry.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver);

my $in_an_hour = \q{now() + '1h'};
my $distant = $node->enqueue('t', -1, key => 'k', deliver_at => $in_an_hour);
my $due = $node->sql(
	q{BEGIN;
	DO $$ BEGIN
		PERFORM outbox_enqueue('t', '2', key => 'k', deliver_at => now() + '1s');
		PERFORM outbox_enqueue('t', '3', key => 'k', deliver_at => now() + '1s');
		PERFORM outbox_enqueue('t', '1', key => 'k');
	END $$;
	SELECT floor(extract(epoch FROM now() + '1s') * 1000);
	COMMIT});
$receiver->await_count('t', accepted => 3);
is($receiver->accepted('t'), '1 2 3',
	'a delayed message takes its place in the key when it is due');
cmp_ok(($receiver->requests('t'))[1]{at}, '>=', $due, 'and not before');
is($node->outbox_wait('t'), 't', 'outbox_wait ignores what is not due');

$node->sql("BEGIN; SELECT outbox_cancel('$distant'); ROLLBACK");
is($node->sql("SELECT outbox_cancel('$distant')"), 't', 'a delayed message can be withdrawn');
is($node->sql("SELECT outbox_cancel('$distant')"), 'f', 'once');
$node->delivery_shows($distant, 'status', 'discarded', 'it stays visible');

my @reminder = ('t', -4, dedupe_key => 'reminder', deliver_at => \q{now() + '1 day'});
my $first = $node->enqueue(@reminder);
$node->sql("SELECT outbox_cancel('$first')");
my $second = $node->enqueue(@reminder);
isnt($second, $first, 'a cancelled message gives up its dedupe key');
is($node->enqueue(@reminder), $second, 'to the new one');

$node->sql(
	q{BEGIN; SELECT outbox_cancel(outbox_enqueue('t', '-2', deliver_at => now() + '1s')); COMMIT;
	  BEGIN; SELECT outbox_enqueue('t', '-3', deliver_at => now() + '1s'); ROLLBACK});
my $id = $node->enqueue('t', 4, deliver_at => \q{now() + '1s'});
$node->crash;
$receiver->gets('t', '1 2 3 4', 'a delay survives a crash; cancelled and rolled-back ones do not');
is(($receiver->requests('t'))[-1]{id}, $id, 'it arrives under the id that was returned');
$node->delivery_shows($id, 'status', 'delivered', 'and is found by it');
is($node->sql("SELECT outbox_cancel('$id')"), 'f', 'then it is too late to cancel');

my $soon = \q{now() + '500ms'};
$node->http_sink('paused', $receiver);
$node->sql(q{SELECT outbox_pause('paused')});
$id = $node->enqueue('paused', -1, key => 'k', expires_at => $soon);
$node->enqueue('paused', 1, key => 'k', expires_at => $in_an_hour);
$node->becomes("SELECT now() > expires_at FROM saga_outbox.messages WHERE id = '$id'",
	't', 'time runs out');
$node->sql(q{SELECT outbox_resume('paused')});
$node->drain('paused');
is($receiver->accepted('paused'), '1', 'an expired message is not sent');
$node->delivery_shows($id, 'status', 'expired', 'but stays visible');

$node->http_sink('failing', $receiver, backoff => '1h', max_backoff => '1h');
$receiver->rules({ body => -1, status => 500 });
$id = $node->enqueue('failing', -1, key => 'k', expires_at => $soon);
$node->enqueue('failing', 1, key => 'k');
$receiver->gets('failing', '1', 'a message that expires during its backoff frees its key');
$node->delivery_shows($id, 'status', 'expired', 'and is no dead letter');

$node->finish;
done_testing();
