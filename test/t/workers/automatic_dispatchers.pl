# By default a follower starts while the leader is short of processor time, and leaves afterwards.

use strict;
use warnings;
use experimental 'signatures';

use MIME::Base64 qw(encode_base64);
use Outbox::Test;

my ($processors) = PostgreSQL::Test::Utils::run_command(['nproc']);
plan skip_all => 'a follower needs a second processor' if $processors < 2;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
is($node->sql(q{SELECT boot_val FROM pg_settings WHERE name = 'saga_outbox.dispatchers'}), 0, 'the default is automatic');

# Signing a large body eight times keeps a dispatcher busier than its receiver, on any machine.
my @secrets = map { 'whsec_' . encode_base64(sprintf('%032d', $_), '') } 1 .. 8;
$node->http_sink('single', $receiver, secret => \@secrets, concurrency => 32, timeout => '1h');
$node->http_sink('batched', $receiver, secret => \@secrets, format => 'batch', timeout => '1h');

sub enqueue_large ($sink)
{
	return $node->sql(
		"SELECT count(outbox_enqueue('$sink', jsonb_build_object('n', n, 'pad', repeat('x', 200000)), key => n::text))
		 FROM generate_series(1, 300) n");
}

sub burst ($sink)
{
	enqueue_large($sink);
	return $node->drain($sink);
}

sub dispatchers () { return scalar(my @pids = $node->workers('dispatcher')); }

$node->reconfigure('saga_outbox.dispatchers', 1);
$node->restart;
burst('single');
is(dispatchers(), 1, 'an explicit number is kept under load');

$node->reconfigure('saga_outbox.dispatchers', 0);
$node->restart;
burst('batched');
is(dispatchers(), 1, 'batches get no follower');
is($node->sql(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'worker_slots'}), 't', 'and health misses none');

# A handover would wait for the request that hangs, and the sink's other keys with it.
$node->http_sink('mixed', $receiver, secret => \@secrets, concurrency => 32, timeout => '1h');
$receiver->rules({ key => 'hangs', fault => 'hang' });
$node->enqueue('mixed', 0, key => 'hangs');
$receiver->await_count('mixed', open => 1);
$node->becomes(q{SELECT now() - min(enqueued_at) > '1s' FROM saga_outbox.messages WHERE key = 'hangs'}, 't', 'a request hangs');
enqueue_large('mixed');
eventually(sub { $receiver->count('mixed', 'accepted') }, 300, 'the other keys get past it under load');
$receiver->recover;

my $leader = $node->await_worker('dispatcher');
my $bursts = 1;
wait_until('a follower has started', sub { burst('single'); $bursts++; dispatchers() > 1 });
cmp_ok(dispatchers(), '<=', $processors, 'single requests do, up to the number of processors');
$node->becomes(q{SELECT count(*) > 1 FROM saga_outbox.progress WHERE dispatcher > 0}, 't', 'the sinks are split');
like($node->sql('SELECT saga_outbox.metrics()'), qr/^saga_outbox_dispatchers (?!1$)[1-9]/m, 'and the metric shows it');

$node->is_assigned('single', '0', 'the sink returns to the leader when the load has gone');
eventually(sub { join ' ', $node->workers('dispatcher') }, $leader, 'and only the leader stays');
is($receiver->count('single', 'requests'), 300 * $bursts, 'each message was sent once');

$node->finish;
done_testing();
