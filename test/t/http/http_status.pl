# Statuses with a meaning of their own: 2xx, Retry-After, 410 and redirects.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

for my $status (201, 202, 204)
{
	$node->http_sink("ok$status", $receiver, max_attempts => 1);
	$receiver->rules({ status => $status });
	$node->enqueue("ok$status", 1);
	is($node->outbox_wait("ok$status"), 't', "$status is a delivery");
}

# With a single attempt allowed, spending one would leave a dead letter.
for my $status (429, 503)
{
	my $sink = "busy$status";
	$node->http_sink($sink, $receiver, max_attempts => 1, max_backoff => '1h');
	$receiver->rules({ status => $status, headers => { 'Retry-After' => 1 }, times => 1 });
	$node->enqueue($sink, 1);
	is($node->outbox_wait($sink), 't', "$status with Retry-After spends no attempt");
	cmp_ok(($receiver->intervals($sink))[0], '>=', 990, 'and is obeyed');
}

my %an_hour = (seconds => 3600, date => 'Fri, 01 Jan 2100 00:00:00 GMT');
for my $form (sort keys %an_hour)
{
	$node->http_sink($form, $receiver, max_backoff => '1h');
	$receiver->rules(
		{ status => 429, headers => { 'Retry-After' => $an_hour{$form} }, times => 1 });
	$node->enqueue($form, 1);
	$node->sink_shows($form, 'state', 'throttled', "Retry-After as $form throttles the sink");
	$node->enqueue($form, 2);
	is($node->outbox_wait($form, '300ms'), 'f', 'the sink waits');
	is($receiver->count($form, 'requests'), 1, 'with all its messages');
	$node->sql("SELECT outbox_retry_now('$form')");
	$receiver->gets($form, '1 2', 'until outbox_retry_now');
}

for my $value (86_400, -5, 'soon', '9' x 30)
{
	my $sink = 'capped' . ($value =~ s/\W//r);
	$node->http_sink($sink, $receiver);
	$receiver->rules({ status => 503, headers => { 'Retry-After' => $value }, times => 1 });
	$node->enqueue($sink, 1);
	$receiver->gets($sink, '1', "Retry-After: $value waits no longer than max_backoff");
}

$node->http_sink('gone', $receiver, max_attempts => 1);
$receiver->rules({ status => 410, times => 1 });
$node->enqueue('gone', 1);
$node->sink_shows('gone', 'state, pending, dead', 'paused|1|0', '410 pauses the sink');
$node->health_reports('sink', 'gone', 'health names it');
$node->sql(q{SELECT outbox_resume('gone')});
$receiver->gets('gone', '1', 'the message is delivered after outbox_resume');

$node->http_sink('moved', $receiver, max_attempts => 1);
for my $status (301, 307)
{
	$receiver->rules(
		{ path => '/moved', status => $status, headers => { Location => $receiver->url('new') } });
	my $id = $node->enqueue('moved', $status);
	$node->delivery_shows($id, "status, last_error ~ '$status'", 'dead|t', "$status is a failure");
}
is($receiver->count('new', 'requests'), 0, 'redirects are not followed');

$node->finish;
done_testing();
