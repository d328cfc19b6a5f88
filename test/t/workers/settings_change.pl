# ALTER DATABASE takes a new dispatcher, which must not cost other sinks a wait for one that hangs.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink($_, $receiver, timeout => '1h') for qw(hanging healthy);
$receiver->rules({ path => '/hanging', fault => 'hang' });
$node->enqueue('hanging', 1);
$receiver->await_count('hanging', open => 1);

my $first = $node->await_worker('dispatcher');
$node->sql(q{ALTER DATABASE postgres SET saga_outbox.backlog_alert_after = 'pt1s'});
$node->await_settings_check;
$node->enqueue('healthy', 1);
$node->drain('healthy');
is($node->await_worker('dispatcher'), $first, 'the dispatcher goes on while a request hangs');
$node->health_reports('backlog', 'hanging', 'health reads the setting in any spelling');

$receiver->recover;
isnt($node->await_worker('dispatcher', $first), $first, 'and is replaced once that has ended');
is($receiver->count('hanging', 'requests'), 1, 'with nothing sent twice');

$node->http_sink('blocked', $receiver, max_attempts => 1);
$receiver->rules({ status => 400 });
$node->enqueue_range('blocked', 1, 2, q{'k'});
$node->becomes(
	q{SELECT count(*) FROM saga_outbox.messages
	  WHERE topic = 'saga_outbox.alert.old_backlog' AND payload ->> 'sink' = 'blocked'},
	1, 'under the new setting, a message behind a dead letter raises an alert');

$receiver->rules({ path => '/hanging', fault => 'hang' });
$node->enqueue('hanging', 2);
$receiver->await_count('hanging', open => 1);
my $second = $node->await_worker('dispatcher');
$node->sql('ALTER DATABASE postgres RESET saga_outbox.backlog_alert_after');
isnt($node->await_worker('dispatcher', $second), $second, 'a request that never ends does not put a change off for ever');
$receiver->await_count('hanging', requests => 3);
$receiver->recover;
$receiver->gets('hanging', '1 2', 'and is sent again');

my $third = $node->sync;
$node->sql(q{CREATE ROLE plain; SET ROLE plain; ALTER ROLE plain IN DATABASE postgres SET saga_outbox.acting_for = ''});
$node->await_settings_check;
is($node->sync, $third, 'a setting that anyone can make restarts nothing');

# A held dispatcher connects long before it loads.
for my $case (['SET saga_outbox.dispatchers = 2', 2], ['RESET saga_outbox.dispatchers', 1])
{
	my ($change, $count) = @$case;
	$node->sql('SELECT outbox_hold()');
	$node->restart;
	$node->becomes("SELECT count(*) FROM pg_stat_activity WHERE query = 'held'", 1, 'while held');
	$node->sql("ALTER DATABASE postgres $change; SELECT outbox_activate()");
	$node->enqueue('healthy', 0);
	$node->drain('healthy');
	$node->becomes('SELECT dispatchers FROM saga_outbox.sync()', $count, "$change is not missed");
}

$node->finish;
done_testing();
