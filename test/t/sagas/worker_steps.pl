# Steps that publish to a pull sink, and that workers answer with saga_reply().

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sink('jobs', 'pull', topics => '{job}', max_attempts => 2, backoff => '10ms');

sub job_step ($name, %options)
{
	my $job = { publish => 'job', await_reply => JSON::PP::true };
	return sql_step($name, action => $job, compensation => $job, timeout => '1h', %options);
}

my $leasing = q{SELECT coalesce(jsonb_agg(payload || jsonb_build_object('id', id)), '[]')
	FROM outbox_lease('jobs', lease => '1h')};

# Waits until it has leased so many jobs.
sub take ($count = 1)
{
	my @jobs;
	wait_until("$count jobs are leased",
		sub { push @jobs, @{ decode_json($node->sql($leasing)) }; @jobs >= $count });
	return wantarray ? @jobs : $jobs[0];
}

sub replying ($job, $ok = 't', $result = {})
{
	return 'SELECT saga_reply(' . $node->literals(@$job{qw(saga_id step op)}, $ok, $result) . ');';
}

sub finish ($job, @reply)
{
	return $node->sql(
		'BEGIN;' . replying($job, @reply) . "SELECT outbox_ack('jobs', '{$job->{id}}'); COMMIT");
}

sub nothing_is_left ($name)
{
	$node->sync;
	return is($node->sql($leasing), '[]', $name);
}

my $id = $node->run_steps([ job_step('charge') ]);
my $job = take();
$node->call('saga_cancel', $id);
$node->await_history($id, qr/cancelled/);
nothing_is_left('no refund goes out while a worker holds the charge');
finish($job, 't', { charge_id => 7 });
$job = take();
is_deeply([ @$job{qw(op results)} ], [ 'compensation', { charge => { charge_id => 7 } } ],
	'the refund gets the result of the reply');
finish($job);
$node->ends($id, 'compensated: cancelled charge:succeeded -charge:succeeded', 'and ends the saga');

$id = $node->run_steps([ job_step('a', compensation => { sql => 'act' }) ]);
$node->sink_shows('jobs', 'pending', 1, 'a job waits for a worker');
$node->call('saga_cancel', $id);
$node->ends($id, 'compensated: cancelled a:failed -a:succeeded', 'a cancellation withdraws it');
nothing_is_left('so that no worker gets it');

$id = $node->run_steps([ job_step('charge') ]);
$node->call('outbox_nack', 'jobs', take()->{id}, 'card reader down') for 1, 2;
$job = take();
is($job->{op}, 'compensation', 'a dead action does not block its compensation');
finish($job);
$node->ends($id, 'compensated: charge:refused -charge:succeeded', 'the step has failed');
like($node->saga($id, 'error'), qr/died on sink "jobs": card reader down/, 'with the real cause');
is($node->sql('SELECT blocks_key FROM saga_outbox.dead_letters'), 'f', 'the dead letter stays');

# The first attempt's message is held until the third attempt has begun.
$node->define('slow', [ job_step('a', timeout => '2s') ]);
$id = $node->start_saga('slow');
$job = take();
$node->await_history($id, qr/a:unknown a:unknown/);
wait_until('the third attempt waits', sub { $node->sql(
	"SELECT count(*) FROM saga_outbox.messages WHERE payload ->> 'saga_id' = '$id'") >= 3 });
finish($job);
nothing_is_left('the messages of later attempts are not delivered');
$node->ends($id, qr/^completed: (a:unknown )+a:succeeded$/, 'once a slow job has completed its saga');

$id = $node->run_steps([ job_step('a') ]);
$job = take();
$node->alter_sink('jobs', backoff => '1h');
$node->sql(replying($job, 'f') . "SELECT outbox_nack('jobs', '$job->{id}')");
$node->ends($id, 'compensated: a:refused', 'a worker refuses a job, and also its message');
$node->delivery_shows($job->{id}, 'status', 'expired', 'which is not tried again');

$node->define($_, [ job_step('a'), job_step('b', after => []) ]) for qw(order refund);
my @ids = map { $node->call('saga_start', $_, {}, '42') } qw(order refund);
my @jobs = take(4);
pass('parallel steps, and two sagas with one key, are all leased at once');
finish($_) for @jobs;
is($node->saga_wait($_), 'completed', 'and end') for @ids;

$node->sink('audit', 'pull', topics => '{job}', max_attempts => 1);
$id = $node->run_steps([ job_step('a') ]);
$job = take();
$node->sql(q{SELECT outbox_nack('audit', id) FROM outbox_lease('audit')});
$node->sink_shows('audit', 'dead', 1, 'a job dies on another sink');
finish($job);
$node->ends($id, 'completed: a:succeeded', 'which does not fail it under its worker');

$node->finish;
done_testing();
