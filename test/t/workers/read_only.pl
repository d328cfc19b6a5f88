# While default_transaction_read_only is on for a cutover, no step and no SQL sink writes.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $setting = 'default_transaction_read_only';

# The test's own sessions go on writing.
local $ENV{PGOPTIONS} = "-c $setting=off";

$node->http_sink('t', $receiver);
$node->sql_sink('here', topics => '{t}', max_attempts => 1);
$node->define('s', [sql_step('a', max_attempts => 1), sql_step('b', max_attempts => 1)]);

my @ways = (
	['ALTER DATABASE postgres', 'for this database', ''],
	['ALTER ROLE ALL', 'for all roles', ''],
	['ALTER SYSTEM', 'for the server', 'SELECT pg_reload_conf()']);
my @sent;
for my $way (@ways)
{
	my ($alter, $where, $reload) = @$way;
	my $before = "@sent";
	my $gate = $node->close_gate;
	my $begun = $node->start_saga('s', a => 'SELECT gate()');
	$node->await_blocked(1);

	$node->sql("$alter SET $setting = 'True'; $reload");
	$node->health_reports('read_only', "wait, because $setting is on $where.*$alter RESET", "health tells of $alter");
	$gate->quit;
	eventually(sub { $node->effects($begun) }, 'a', 'a step that had begun ends');
	my $new = $node->start_saga('s');
	push @sent, @sent + 1;
	$node->enqueue('t', $sent[-1]);
	$receiver->gets('t', "@sent", 'messages still leave');
	eventually(sub { scalar $node->workers('executor') }, 0, 'the executors go');
	$node->restart if $reload;
	$node->sync;
	is(join('/', $node->effects($begun), $node->effects($new), $node->handled('t')),
		"a//$before", 'the next step, a new saga and a SQL sink wait');

	$node->sql("$alter RESET $setting; $reload");
	$node->ends($_, 'completed: a:succeeded b:succeeded', 'a saga goes on, with no attempt spent') for $begun, $new;
	eventually(sub { $node->handled('t') }, "@sent", 'and so does the sink');
}

$node->sql("ALTER DATABASE postgres SET $setting = off");
$node->reconfigure($setting, 'on');
$node->restart;
$node->ends($node->start_saga('s'), 'completed: a:succeeded b:succeeded', "a database's own setting comes first");
is($node->sql(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'read_only'}), 't', 'in health too');

$node->finish;
done_testing();
