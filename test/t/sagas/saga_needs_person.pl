# Pivots, compensations that fail, their alerts, and the ways on for a person.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');
$node->http_sink('pager', $receiver, topics => '{saga_outbox.alert.saga_needs_person}');

sub alerts
{
	my ($id) = @_;
	$node->drain('pager');
	return join ', ', map { "$_->{name} $_->{state} $_->{step}" }
	  grep { $_->{saga_id} eq $id } map { decode_json($_->{body}) } $receiver->requests('pager');
}

$node->define(
	'undo',
	[
		sql_step('a'), http_step('b', max_attempts => 3, backoff => '100ms', max_backoff => '1h'),
		sql_step('c')]);
my %doomed = (c => 'SELECT fail()', card => 'confidential');
$receiver->rules({ path => '/web/-b', status => 401 });
my $id = $node->start_saga('undo', %doomed);
$node->ends(
	$id,
	'compensation_failed: a:succeeded b:succeeded c:refused -b:failed -b:failed -b:failed -a:succeeded',
	'a compensation that answers 401 for ever is given up, and the earlier step is still undone');
my @intervals = $receiver->intervals('web/-b');
ok(@intervals == 2 && $intervals[0] >= 70 && $intervals[1] >= 140, 'the backoff holds')
  or diag "@intervals";
$node->health_reports('sagas', 'compensation_failed', 'health shows it');
$node->restart;
is(alerts($id), 'undo compensation_failed b', 'an alert names it');
is($receiver->count('pager', 'accepted'), 1, 'only one');
unlike($receiver->accepted('pager') . slurp_file($node->logfile),
	qr/confidential/, 'without its input');

$receiver->rules({ path => '/web/-b', status => 409, times => 2 });
$node->call('saga_retry', $id);
$node->ends(
	$id,
	qr/^compensated: .* retried (-b:\w+ ){2}-b:succeeded$/,
	'saga_retry gives new attempts, which a refusal does not end');
is($node->effects($id), 'a -a', 'and repeats nothing else');

$receiver->rules({ path => '/web/-b', status => 401 });
$id = $node->start_saga('undo', %doomed);
$node->saga_wait($id);
$node->call('saga_resolve', $id, 'refunded by phone');
$node->ends($id, qr/^compensated: .* -b:resolved$/, 'saga_resolve ends it too');
like(
	$node->sql(
		"SELECT detail FROM saga_outbox.saga_log WHERE saga_id = '$id' AND outcome = 'resolved'"),
	qr/refunded by phone/,
	'with the note');
$node->refuses("SELECT $_", qr/compensated/, 'an ended saga is not reopened')
  for "saga_retry('$id')", "saga_resolve('$id', 'again')";

$node->define(
	'pivot',
	[
		sql_step('a'),
		http_step('p', pivot => 1, compensation => undef),
		sql_step('z', compensation => undef)],
	max_attempts => 2);
$receiver->rules({ status => 402 });
$node->ends(
	$node->start_saga('pivot'),
	'compensated: a:succeeded p:refused -a:succeeded',
	'a refused pivot compensates');

$receiver->rules;
$node->sql('INSERT INTO broken DEFAULT VALUES');
$id = $node->start_saga('pivot', z => 'SELECT fail() FROM broken');
$node->ends(
	$id,
	qr/^stuck: a:succeeded p:succeeded z:\w+ z:\w+$/,
	'after the pivot a refusal is retried, then stuck');
is(alerts($id), 'pivot stuck z', 'with an alert');
$node->refuses("SELECT saga_cancel('$id')", qr/pivot/, 'it cannot be cancelled');
$node->call('saga_retry', $id);
$node->ends($id, qr/^stuck: .* retried z:\w+ z:\w+$/, 'a retry can fail again');
is(alerts($id), 'pivot stuck z, pivot stuck z', 'with a new alert');
$node->sql('DELETE FROM broken');
$node->call('saga_retry', $id);
$node->ends($id, qr/^completed: .* retried z:succeeded$/, 'or go forward');

my %ways = (
	saga_retry => [[], 'completed', 'a z'],
	saga_cancel => [['it never happened'], 'compensated', 'a -a'],
	saga_resolve => [['it did happen', '"by hand"'], 'completed', 'a z']);
for my $way (sort keys %ways)
{
	my ($arguments, $state, $effects) = @{ $ways{$way} };
	$receiver->rules({ status => 500, times => 2 });
	$id = $node->start_saga('pivot');
	$node->ends(
		$id,
		'stuck: a:succeeded p:unknown p:unknown',
		'a pivot of unknown outcome is stuck');
	$node->call($way, $id, @$arguments);
	is($node->saga_wait($id) . ' ' . $node->effects($id), "$state $effects", "$way is a way on");
	is(
		$node->sql(
			"SELECT argument #>> '{results,p}' FROM effects WHERE saga_id = '$id' AND label = 'z'"),
		'by hand',
		'its result is passed on') if $way eq 'saga_resolve';
}

$receiver->rules({ fault => 'hang' });
$id = $node->start_saga('pivot');
$receiver->await_count('web/p', open => 1);
$node->call('saga_cancel', $id);
$node->await_history($id, qr/cancel/);
$receiver->recover;
$node->ends(
	$id,
	'completed: a:succeeded cancelled p:succeeded cancel_ignored z:succeeded',
	'a pivot in flight wins over a cancellation');
$node->becomes(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'sagas'},
	't', 'health is well again');

$node->finish;
done_testing();
