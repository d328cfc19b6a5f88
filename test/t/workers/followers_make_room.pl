# Followers give up their worker slots without a slow sink holding up a healthy one.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ['max_worker_processes = 6']);
my $receiver = Outbox::Receiver->new;
$node->http_sink($_, $receiver, timeout => '1h', max_attempts => 1) for qw(slow healthy);
$node->sync;
$node->reconfigure('saga_outbox.dispatchers', 3);
$node->is_assigned($_, '0 1 2', "$_ is split") for qw(slow healthy);

$receiver->rules({ path => '/slow', fault => 'hang' }, { path => '/healthy', status => 400 });
$node->enqueue_range('slow', 1, 20, 'n');
$receiver->await_count('slow', open => 20);
$node->enqueue_range('healthy', 1, 300);
$node->sink_shows('healthy', 'dead', 300, 'every share has a flood of dead letters');

# No dispatcher is asked to leave during its turn, so younger ones would stay in any case.
wait_until(
	'every dispatcher has had its turn',
	sub {
		$node->sql(
			q{SELECT max(backend_start) < now() - interval '2s' FROM pg_stat_activity
			  WHERE backend_type = 'saga_outbox dispatcher'}) eq 't';
	});

# The second of these needs a slot.
my $gate = $node->close_gate;
$node->define($_, [sql_step('a')], timeout => '1h') for qw(s t);
$node->start_saga($_, a => 'SELECT gate()') for qw(s t);
$node->is_assigned('healthy', '0', 'the healthy sink is handed over');
is($receiver->count('slow', 'open'), 20, 'while the requests of the other go on');
is( $node->sql(q{SELECT count(*) FROM pg_stat_activity WHERE application_name ~ 'dispatcher \d'}),
	2, 'and the followers wait for them');

$receiver->recover;
$node->await_blocked(2);
$gate->quit;
$node->all_end($_, 'completed 1', 'then an executor gets the slot') for qw(s t);
$node->drain('slow');
is($receiver->count('slow', 'requests'), 20, 'and nothing has been sent twice');
$node->becomes(
	q{SELECT sum((payload ->> 'count')::int) FROM saga_outbox.messages WHERE topic ~ 'alert.dead_letter'},
	300, 'nor has a dead letter gone unreported');

$node->finish;
done_testing();
