# A message that is known to be missing from the log is reported, and never shown as delivered.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

$node->http_sink('alerts', $receiver, topics => '{saga_outbox.alert.messages_missing}');
$node->sql('CREATE TABLE taken (LIKE saga_outbox.log_0)');

sub take ($id)
{
	return $node->sql("WITH gone AS (DELETE FROM saga_outbox.log_0 WHERE slot = '$id' RETURNING *) INSERT INTO taken TABLE gone");
}

sub is_reported ($sink, $name)
{
	$node->health_reports('missing_messages', qq{^1 message.* sink "$sink"}, "$name: health fails");
	return eventually(sub { scalar grep { $_->{body} =~ /"$sink"/ } $receiver->requests('alerts') }, 1, "$name: there is one alert");
}

sub is_healthy () { return $node->sql(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'missing_messages'}); }

is(is_healthy(), 't', 'nothing is missing at first');

$node->http_sink('unread', $receiver);
$node->sql(q{SELECT outbox_pause('unread')});

# A position that was rolled back is not missing.
my @ids = map { $node->sql(q{BEGIN; SELECT outbox_enqueue('unread', '0'); ROLLBACK}) && $node->enqueue('unread', $_, key => 'k') } 1 .. 3;
$node->sync;
take($ids[1]);
$node->sql(q{SELECT outbox_resume('unread')});
$receiver->gets('unread', '1 3', 'the other messages are delivered');
is_reported('unread', 'gone before it was read');
is($node->outbox_wait('unread'), 'f', 'outbox_wait does not call that delivered');

# As when REINDEX has mended an index that had lost the row.
$node->sql('INSERT INTO saga_outbox.log_0 TABLE taken; TRUNCATE taken; SELECT outbox_activate()');
$node->delivery_shows($ids[1], 'status', 'missing', 'a row that turns up again is not shown as delivered');
$node->sql(q{SELECT outbox_replay('unread', '-infinity')});
$receiver->gets('unread', '1 2 3', 'a replay sends it');
$node->delivery_shows($ids[1], 'status', 'delivered', 'and then it is');
is(is_healthy(), 't', 'and health passes');

for my $sink (qw(failed restarted))
{
	$node->http_sink($sink, $receiver, timeout => '1h', concurrency => 2);
	$receiver->rules({ path => "/$sink", body => 1, fault => 'hang' });
	my $id = $node->enqueue($sink, 1);
	$node->enqueue($sink, 2);
	$receiver->gets($sink, '2', "$sink: a later message has passed it");
	$node->sync;
	take($id);
	$receiver->rules({ path => "/$sink", status => 400 });
	if ($sink eq 'failed') { $receiver->command($_) for qw(down up); }
	else { $node->crash; }
	is_reported($sink, "gone while in flight, and then $sink");
}

$node->sync;
$node->sql('SELECT outbox_discard(name, everything => true) FROM saga_outbox.sinks');
is(is_healthy(), 't', 'an operator can give them up');

$node->finish;
done_testing();
