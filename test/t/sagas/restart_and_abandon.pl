# saga_restart runs a compensated saga again, and saga_abandon ends one with no further step.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');
my $is_healthy = q{SELECT ok FROM saga_outbox.health WHERE check_name = 'saga_data_errors'};

$node->sql(q{INSERT INTO broken VALUES ('x')});
$node->define('meant', [ sql_step('a', refuse_on => ['22P02']) ]);
$node->start_sagas(10, 'meant', a => 'SELECT what::int FROM broken');
$node->all_end('meant', 'compensated 10', 'a step refuses with a data error that it lists');
is($node->sql($is_healthy), 't', 'which is healthy');

$node->define('casts', [ sql_step('a') ]);
my $start = q{saga_start('casts', '{"a": "SELECT what::int FROM broken"}', 'k' || n, '{"h": "1"}')};
$node->sql("SELECT count($start) FROM generate_series(1, 200) n");
$node->all_end('casts', 'compensated 200', 'a bad cast compensates many sagas');
$node->health_reports('saga_data_errors', '200 saga.*"casts".*a: SQLSTATE 22P02', 'health shows it');

$node->sql('DELETE FROM broken');
my $old = $node->call('saga_find', 'casts', 'k1');
$node->sql(q{SELECT count(saga_restart(id)) FROM saga_outbox.sagas WHERE name = 'casts'});
$node->all_end('casts', 'compensated 200, completed 200', 'one statement runs them again');
is($node->sql($is_healthy), 't', 'which clears the check');

my $new = $node->call('saga_find', 'casts', 'k1');
is($node->saga($new, 'state, key'), 'completed|k1', 'the key names the new run');
is($node->sql("SELECT $start FROM (VALUES (1)) v (n)"), $new, 'also for saga_start');
is($node->sql("SELECT argument -> 'headers' FROM effects WHERE saga_id = '$new'"),
	'{"h": "1"}', 'which has the old headers');
is($node->call('saga_restart', $old), $new, 'a second restart starts nothing');
is($node->history($old), 'a:refused restarted', 'the old log tells of it');
$node->refuses("SELECT saga_restart('$new')", 'is completed', 'a completed saga is not restarted');
$node->call('saga_redact', $old);
$node->refuses("SELECT saga_restart('$old')", 'erased', 'nor an erased one');

$node->call('outbox_pause', 'web');
my $id = $node->run_steps([ sql_step('a'), http_step('b'), sql_step('c') ]);
$node->sink_shows('web', 'pending', 1, 'a request waits');
$node->call('saga_abandon', $id, 'refunded by hand') for 1, 2;
$node->ends($id, 'abandoned: a:succeeded b:unknown abandoned', 'its saga is abandoned');
is($node->saga($id, 'error, ended_at IS NOT NULL, next_at'),
	'abandoned: refunded by hand|t|', 'and says why');
$node->call('outbox_resume', 'web');
$node->drain('web');
is($node->effects($id) . ' ' . scalar $receiver->requests('web/b'), 'a 0', 'nothing more is done or sent');
$node->refuses("SELECT saga_restart('$id')", 'is abandoned', 'and it cannot be restarted');
$node->refuses("SELECT saga_abandon('$new', 'n')", 'is completed', 'an ended saga is refused');

$id = $node->run_steps([ auto_step('a'), signal_step('go') ]);
$node->await_step($id, 'go');
$node->refuses("SELECT saga_abandon('$id', 'n')", 'step "a" may hold locks', 'so is one with locks');
$node->refuses(qq{SELECT saga_$_(outbox_prepare('t', '1', '{"sql": "act"}'))},
	'half message', "saga_$_ refuses a half message")
  for qw(upgrade restart);
$node->refuses(q{SELECT saga_abandon(saga_begin('k'), 'n')},
	'transaction', 'and saga_abandon a transaction');

$node->define('child', [ signal_step('go') ]);

sub start_family (@first)
{
	my $parent = $node->run_steps([ @first, sql_step('c', action => { saga => 'child' }) ]);
	my $child = "FROM saga_outbox.sagas WHERE parent_id = '$parent'";
	$node->becomes("SELECT count(*) $child", 1, 'a child runs');
	return ($parent, $node->sql("SELECT id $child"));
}

my ($parent, $child) = start_family();
$node->call('saga_abandon', $parent, 'n');
$node->ends($child, 'abandoned: abandoned', 'a child is abandoned with its parent');

($parent, $child) = start_family();
$node->call('saga_abandon', $child, 'n');
$node->ends($parent, 'compensated: c:refused -c:succeeded', 'an abandoned child may have acted');

($parent, $child) = start_family(sql_step('p', pivot => 1));
$node->call('saga_abandon', $child, 'n');
$node->ends($parent, 'stuck: p:succeeded c:refused', 'and no second child repeats its work');
$node->call('saga_abandon', $parent, 'n');
is($node->saga($parent, 'state, needs_person'), 'abandoned|f', 'a stuck saga can be abandoned');

($parent, $child) = start_family();
$node->call('saga_cancel', $parent);
$node->saga_wait($parent);
$node->refuses("SELECT saga_restart('$child')", 'is a child', 'a child is not restarted alone');

$node->finish;
done_testing();
