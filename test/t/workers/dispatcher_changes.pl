# The promises hold while the number of dispatchers changes, and when one of them ends.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch(conf => ['max_worker_processes = 7']);
my $receiver = Outbox::Receiver->new;

# A dispatcher is listed before it has its name, and can be assigned a share before that.
sub resize ($count, $sink)
{
	my $names = q{SELECT application_name FROM pg_stat_activity
		WHERE backend_type = 'saga_outbox dispatcher' AND datname = current_database() ORDER BY 1};
	my $expected = join "\n", map { "saga_outbox dispatcher$_" } '', map { " $_" } 2 .. $count;
	$node->reconfigure('saga_outbox.dispatchers', $count);
	wait_until("$count run", sub { $node->sql($names) eq $expected });
	return $node->is_assigned($sink, join(' ', 0 .. $count - 1), "$sink is assigned to $count");
}

sub successes ($sink)
{
	return scalar grep { ($_->{status} // 0) == 200 } $receiver->requests($sink);
}

sub end_dispatcher ($name)
{
	return $node->sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE application_name = 'saga_outbox $name' AND datname = current_database()");
}

$node->http_sink('orders', $receiver);
my $leader = $node->sync;
$receiver->rules({ status => 500, chance => 0.05, jitter => 10 }, { jitter => 10 });
my $next = 0;
for my $count (4, 2, 3, 1, 3)
{
	$node->enqueue_range('orders', $next, $next + 1999, 'n % 100');
	$receiver->await_count('orders', accepted => $next + 200);
	resize($count, 'orders');
	$next += 2000;
}
$node->drain('orders');
$receiver->has_in_key_order('orders', $next - 1, 100, 'under load each message arrives in the order of its key');
is(successes('orders'), $next, 'and once');
$node->sink_shows('orders', 'delivered', $next, 'and is counted once');
ok((grep { $_ == $leader } $node->workers('dispatcher')), 'with no restart');

# One share is stuck at the start, with a window full of one key, while the others go far ahead.
$node->http_sink('uneven', $receiver, concurrency => 3, timeout => '1h');
$node->is_assigned('uneven', '0 1 2', 'another sink is split');
$receiver->rules({ key => 'stuck', fault => 'hang' });
$node->enqueue_range('uneven', 1, 3000, "'stuck'");
$node->enqueue_range('uneven', 3001, 6000, 'n');
$node->becomes(
	"SELECT count(*) FROM saga_outbox.progress WHERE ordinal = $next + 6000 AND unsettled = '{}' AND sink_id = 2",
	2, 'two shares finish');
$receiver->await_key('uneven', 'stuck');
$node->sql("SELECT outbox_pause('uneven')");
my $ahead = $receiver->count('uneven', 'accepted');
$node->reconfigure('saga_outbox.dispatchers', 1);
$node->is_assigned('orders', '0', 'other sinks are handed over');
$node->becomes('SELECT count(*) FROM saga_outbox.progress WHERE sink_id = 2 AND released',
	2, 'while the third waits for its request');
$receiver->recover;
my $waiting = 6000 - $ahead - 1;

for my $count (1, 2, 3, 1)
{
	resize($count, 'uneven');
	is($node->sql('SELECT count(*) > 0 FROM saga_outbox.progress WHERE ahead IS NOT NULL'), 't', 'with lanes ahead');
	is( $node->sql(
			"SELECT pending, (SELECT count(*) FROM saga_outbox.deliveries WHERE sink = name AND status = 'pending')
			 FROM saga_outbox.sinks WHERE name = 'uneven'"),
		"$waiting|$waiting",
		'which the views do not count as pending');
}
$node->restart;
$node->sql("SELECT outbox_resume('uneven')");
$node->drain('uneven');
is($receiver->count('uneven', 'accepted'), 6000, 'the rest arrives');
is($receiver->count('uneven', 'requests'), 6000, 'and nothing again');
$node->becomes('SELECT count(ahead) FROM saga_outbox.progress', 0, 'after which all lanes are level');

my $session = $node->session;
$session->query_safe("BEGIN; SELECT outbox_alter_sink('uneven', '{\"timeout\": \"20s\"}')");
resize(3, 'orders');
is($node->assigned_to('uneven'), '0', 'a sink that is being changed stays where it is');
$session->query_safe('ROLLBACK');
$session->quit;
$node->is_assigned('uneven', '0 1 2', 'until that transaction ends');

$receiver->rules({ jitter => 10 });
for my $name ('dispatcher 2', 'dispatcher')
{
	$node->enqueue_range('orders', $next, $next + 1999, 'n % 100');
	$receiver->await_count('orders', accepted => $next + 200);
	is(end_dispatcher($name), 't', "$name is ended");
	$next += 2000;
	$node->drain('orders');
	resize(3, 'orders');
}
$receiver->has_in_key_order('orders', $next - 1, 100, 'which loses nothing and keeps order');

# A restart for new settings waits for every dispatcher's requests, and they all go on meanwhile.
$node->http_sink('slow', $receiver, split => 'off', timeout => '1h');
resize(4, 'orders');
$node->is_assigned('slow', '3', 'a follower has a sink');
$receiver->rules({ path => '/slow', fault => 'hang' });
$node->enqueue('slow', 1);
$receiver->await_count('slow', open => 1);
my $before = join ' ', sort $node->workers('dispatcher');
$node->sql(q{ALTER DATABASE postgres SET saga_outbox.max_executors = 3});
$node->await_settings_check;
$node->enqueue_range('orders', $next, $next + 59);
$node->drain('orders');
is(join(' ', sort $node->workers('dispatcher')), $before, 'all stay while its request hangs');
$receiver->recover;
wait_until('all are new', sub { 4 == grep { $before !~ /\b$_\b/ } $node->workers('dispatcher') });
$node->drain('slow');
is($receiver->count('slow', 'requests'), 1, 'and are replaced afterwards, with nothing sent twice');

resize(1, 'orders');
$node->sql('SELECT outbox_hold()');
$node->becomes("SELECT count(*) FROM pg_stat_activity WHERE query = 'held'", 1, 'while held');
resize($_, 'orders') for 3, 1;
$node->sql('SELECT outbox_activate()');
resize(3, 'orders');

$node->add_database('second');
$node->sql('ALTER DATABASE second SET saga_outbox.dispatchers = 16');
$node->http_sink('second', $receiver);
$node->health_reports('worker_slots', 'only \d of 16 dispatchers', 'as many start as there are slots for');
$node->enqueue_range('second', 1, 100);
$receiver->gets('second', join(' ', 1 .. 100), 'and they deliver everything');
$node->sql("CREATE FUNCTION take(message jsonb) RETURNS void LANGUAGE sql AS ''");
$node->sink('local', 'sql', function => 'take');
$session = $node->session;
$session->query_safe("BEGIN; SELECT outbox_pause('second')");
$node->enqueue('local', 1);
is($node->outbox_wait('local'), 't', 'followers give their slots up to an executor');
$session->quit;

$node->use_database('postgres');
$node->sql('DROP DATABASE second');
$node->restart;
resize(3, 'orders');
$node->sql('DROP EXTENSION saga_outbox');
$node->becomes("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'saga_outbox dispatcher'",
	0, 'all leave with the extension');

$node->finish;
done_testing();
