# A saga that keeps failing, or is behind for any other reason, shows everywhere.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["saga_outbox.backlog_alert_after = '1s'"]);
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');

sub metric ($name)
{
	return ($node->sql('SELECT saga_outbox.metrics()') =~ /^saga_outbox_$name (\d+)$/m)[0] // 'none';
}

sub alerts ($id)
{
	return "SELECT count(*), min(payload ->> 'step') FROM saga_outbox.messages
		WHERE topic = 'saga_outbox.alert.saga_overdue' AND payload ->> 'saga_id' = '$id'";
}

sub is_overdue ($id, $step, $name)
{
	$node->health_reports('overdue_sagas', "^1 saga.*$id", "$name: health names it");
	is(metric('sagas_overdue'), 1, "$name: the metrics count it");
	return $node->becomes(alerts($id), "1|$step", "$name: there is an alert");
}

my $idle = $node->run_steps([ signal_step('never') ]);
$node->define('s', [ http_step('charge'), signal_step('go') ], max_attempts => 100000);
my $id = $node->start_saga('s');
$node->await_step($id, 'go');
$receiver->rules({ status => 500 });
$node->call('saga_cancel', $id);
$node->await_history($id, qr/-charge:unknown/);
is($node->saga($id, 'error'), 'cancelled; compensation of charge: HTTP 500', 'a failing refund shows as an error');
is(metric('sagas_retrying'), 1, 'and as retrying');
$node->health_reports('saga_retries', '^1 saga', 'also in health');
is_overdue($id, 'charge', 'a refund that goes on failing');
$node->restart;
$node->sync;
is($node->sql(alerts($id)), '1|charge', 'only one, even after a restart');
$receiver->rules;
is($node->saga_wait($id) . ': ' . $node->saga($id, 'error'),
	'compensated: cancelled', 'once it succeeds, only the reason is left');

$node->define('late', [ reply_step('ask', timeout => '1h') ], deadline => '200ms');
$id = $node->start_saga('late');
is_overdue($id, 'ask', 'past its deadline');
$node->call('saga_reply', $id, 'ask', 'action', 'f');
$node->saga_wait($id);

$id = $node->run_steps([ reply_step('ask', timeout => '1h') ]);
$node->await_step($id, 'ask');
$node->becomes("SELECT count(*) FROM saga_outbox.messages WHERE payload ->> 'saga_id' = '$id'", 1, 'a job is out');
$node->call('saga_cancel', $id);
is_overdue($id, 'ask', 'cancelled, and with no reply');
$node->call('saga_reply', $id, 'ask', 'action', 'f');
$node->saga_wait($id);

$node->call('outbox_pause', 'web');
$id = $node->run_steps([ http_step('a') ]);
is_overdue($id, 'a', 'with no answer to a request');
$node->call('outbox_resume', 'web');
$node->saga_wait($id);

$node->add_admin('absent');
$node->sql('SET ROLE absent; SELECT saga_define(' . $node->literals('unattended', [ sql_step('b') ]) . ')');
$node->sql('ALTER ROLE absent NOLOGIN');
$id = $node->start_saga('unattended');
is_overdue($id, 'b', 'with no executor');
$node->sql('ALTER ROLE absent LOGIN');
$node->saga_wait($id);

is( $node->sql(
		q{SELECT bool_and(ok), count(*) FROM saga_outbox.health WHERE check_name IN ('overdue_sagas', 'saga_retries')}),
	't|2',
	'a saga that only waits for a signal is not overdue');

$node->finish;
done_testing();
