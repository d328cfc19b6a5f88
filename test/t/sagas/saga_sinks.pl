# Remote steps whose sink is paused, unreachable or dropped.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');
$node->http_sink('everything', $receiver, topics => '{*}');
$node->define(
	's',
	[sql_step('a'), http_step('b', compensation => { sql => 'act' })],
	max_attempts => 1000);
my $completed = 'completed: a:succeeded b:succeeded';

# Returns a saga whose request waits in the sink.
sub start_paused
{
	$node->call('outbox_pause', 'web');
	my $id = $node->start_saga('s');
	wait_until('the request waits',
		sub { $node->sql(q{SELECT pending FROM saga_outbox.sinks WHERE name = 'web'}) });
	return $id;
}

my $id = start_paused();
is($node->saga_wait($id, '200ms'), 'running', 'a saga waits for a paused sink');
is($receiver->count('web/b', 'requests'), 0, 'which sends nothing');
$node->call('outbox_resume', 'web');
$node->ends($id, $completed, 'until it is resumed');

$receiver->command('down');
$id = $node->start_saga('s');
$node->await_history($id, qr/b:failed/);
$receiver->command('up');
$node->ends(
	$id,
	qr/^completed: a:succeeded (b:\w+ )+b:succeeded$/,
	'a step is retried until its sink can be reached');

my $absent = Outbox::Receiver->new;
$absent->command('down');
$node->http_sink('absent', $absent, topics => '{}');
$node->define(
	'hurried', [http_step('b', sink => 'absent')],
	deadline => '500ms',
	max_attempts => 1000);
$node->ends(
	$node->start_saga('hurried'),
	qr/^compensated: (b:failed )*deadline( b:failed)?$/,
	'a deadline ends the wait for an unreachable sink, with nothing to undo there');
$node->ends(
	$node->run_steps([http_step('b', sink => 'absent', max_attempts => 2)]),
	'compensated: b:failed b:failed',
	'so does max_attempts');

$receiver->rules({ status => 410, times => 1 });
$node->ends(
	$node->start_saga('s'),
	'completed: a:succeeded b:failed b:succeeded',
	"a step's 410 is retried, and pauses nothing");

$node->drain('web');
$id = start_paused();
$node->refuses(q{SELECT outbox_drop_sink('web')}, qr/force/,
	'a sink with a request is not dropped');
$node->sql(q{SELECT outbox_drop_sink('web', force => true)});
$node->await_history($id, qr/b:\w+ b:failed/);
like($node->saga($id, 'error'), qr/web/, 'if it is, the step fails and names the sink');
$node->health_reports('saga_retries', 'retrying', 'health shows it');
$node->http_sink('web', $receiver, topics => '{}');
$node->ends($id, qr/^completed/, 'a new sink of that name takes over');

$node->drain('web');
my $sent = $receiver->count('web/b', 'requests');
$node->call('outbox_replay', 'web', '-infinity');
$node->drain($_) for qw(web everything);
is($receiver->count('web/b', 'requests'), $sent, 'a replay repeats no step');
is($receiver->count('everything', 'requests'), 0, 'and other sinks never see one');

$node->finish;
done_testing();
