# With a low limit on open files, sinks that hang leave connections for the others.
# Needs: prlimit:util-linux

use strict;
use warnings;

use Outbox::Test;

# The receivers start first, and so keep their own limit.
my $hanging = Outbox::Receiver->new;
my $healthy = Outbox::Receiver->new;
PostgreSQL::Test::Utils::system_or_bail('prlimit', "--pid=$$", '--nofile=1024:1024');
my $node = Outbox::Node->launch;

# One after another, so that each finds the earlier ones with all that they could get.
my @sinks = map { "hang$_" } 1 .. 30;
$hanging->rules({ fault => 'hang' });
for my $sink (@sinks)
{
	$node->http_sink($sink, $hanging, timeout => '1h');
	$node->enqueue_range($sink, 1, 64);
	$hanging->await_count($sink, open => 1);
}
is($hanging->count('hang1', 'open'), 64, 'a sink has its whole concurrency while there is room');

$healthy->rules({ body => 0, fault => 'hang' });
$node->http_sink('healthy', $healthy, timeout => '1h');
$node->enqueue_range('healthy', 0, 100);
$healthy->gets('healthy', join(' ', 1 .. 100), 'a healthy sink delivers, even past a slow message');
is($hanging->count('hang1', 'open'), 64, 'while the others still hang');

$_->recover for $hanging, $healthy;
is($node->sql('SELECT outbox_wait()'), 't', 'all are delivered in the end');
is($node->sql('SELECT count(last_error) FROM saga_outbox.sinks'), 0, 'and no request has failed');

$node->finish;
done_testing();
