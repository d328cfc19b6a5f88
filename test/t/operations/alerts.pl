# Alerts are messages that any sink can carry.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

$node->http_sink('everything', $receiver, topics => '{*,*.alert.*}');
$node->health_reports('alerts', 'saga_outbox.alert', 'health notices that alerts reach no sink');
$node->http_sink('pager', $receiver, topics => '{saga_outbox.alert.*}');

# The payloads of the alerts of one kind about one sink.
sub alerts
{
	my ($kind, $sink) = @_;
	return grep { $_->{sink} eq $sink } map { decode_json($_->{body}) }
	  grep { $_->{headers}{'outbox-topic'} eq "saga_outbox.alert.$kind" }
	  $receiver->requests('pager');
}

my $absent = Outbox::Receiver->new;
$absent->command('down');
$node->http_sink('absent', $absent);
$node->http_sink($_, $receiver, max_attempts => 1) for qw(picky gone);
$receiver->rules({ path => '/picky', status => 400 }, { path => '/gone', status => 410 });
my %ids = map { $_ => $node->enqueue($_, '"confidential"') } qw(absent picky gone);
$node->reconfigure('saga_outbox.backlog_alert_after', '1s');

my @expected = (
	[qw(dead_letter picky)], [qw(sink_paused gone)],
	[qw(old_backlog absent)], [qw(sink_down absent)]);
wait_until("@$_ is raised", sub { alerts(@$_) }) for @expected;
$node->drain($_) for qw(pager everything);

is(scalar alerts(@$_), 1, "@$_ is raised once") for @expected;
is((alerts(qw(dead_letter picky)))[0]{id}, $ids{picky}, 'a dead letter is named');
$node->health_reports('backlog', 'absent', 'health shows the old backlog too');
unlike($receiver->accepted('pager'), qr/confidential/, 'alerts carry no payloads');
is($receiver->count('everything', 'requests'), 3, 'ordinary patterns do not match alerts');
like(slurp_file($node->logfile), qr/$ids{picky}/, 'alerts are logged too');
unlike(slurp_file($node->logfile), qr/confidential/, 'without payloads');

$receiver->rules({ path => '/picky', status => 400 }, { path => '/pager', status => 400 });
$node->alter_sink('pager', max_attempts => 1, on_dead_letter => 'skip');
$node->reconfigure('saga_outbox.backlog_alert_after', '1h');
$node->enqueue('picky', 1);
$node->sink_shows('pager', 'dead > 0, pending', 't|0', 'an alert can die too');
$node->enqueue('last', 1);
$node->drain('everything');
is($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE topic ~ 'alert.dead_letter'}),
	2, 'which raises no alert about the alert');

$receiver->rules({ path => '/flood', status => 400 });
$node->http_sink('flood', $receiver, max_attempts => 1);
$node->enqueue_range('flood', 1, 100);
$node->sink_shows('flood', 'dead', 100, 'in a flood of dead letters');
$node->restart;
is( $node->sql(
		q{SELECT count(*) < 100, sum((payload ->> 'count')::int) FROM saga_outbox.messages
		  WHERE topic ~ 'alert.dead_letter' AND payload ->> 'sink' = 'flood'}),
	't|100',
	'most are only counted, and a stop does not lose the count');

$node->finish;
done_testing();
