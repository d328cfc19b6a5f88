# examples/clients/listener.mjs prints each message once and in order, whatever interrupts it.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Program;
use Outbox::Shop;
use Outbox::Test;

my $node = Outbox::Shop->launch;
my $file = scratch_path('cursor');
my ($listener, $first, $last) = (undef, 1, 0);

# With so slow a heartbeat, only notifications can wake it in time.
sub start_listener ()
{
	local %ENV = (%ENV, $node->environment, HEARTBEAT_MS => 86_400_000);
	return $listener = Outbox::Program->start(qw(node examples/clients/listener.mjs), $file);
}

sub send_more ($count)
{
	$node->enqueue('noise', 0);
	$node->enqueue_range('order.placed', $last + 1, $last + $count);
	$last += $count;
	return $node->drain('live');
}

sub has_printed_all ($name)
{
	return eventually(sub { $listener->output }, join('', map { "order.placed $_\n" } $first .. $last), $name);
}

sub await_cursor ()
{
	return wait_until('the cursor is saved', sub { slurp_file($file) eq $node->call('outbox_last_cursor') });
}

send_more(2);
start_listener();
has_printed_all('it begins with what is retained');
send_more(2);
has_printed_all('and goes on as messages come');

$node->sql(q{ALTER ROLE app NOLOGIN; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'});
$listener->await(errors => qr/not permitted to log in/);
send_more(250);
$node->sql('ALTER ROLE app LOGIN');
has_printed_all('it catches up on what was notified while it was locked out');

$node->crash;
send_more(2);
has_printed_all('and after a crash of the server');

await_cursor();
$listener->stop;
$first = $last + 1;
send_more(2);
start_listener();
has_printed_all('a new process goes on where the last one stopped');

$listener->stop;
replace_file($file, '00000000ffffffff');
start_listener()->await(errors => qr/beyond the end/);
eventually(sub { $listener->has_exited }, 1, 'a cursor that cannot be used ends it');

$node->finish;
done_testing();
