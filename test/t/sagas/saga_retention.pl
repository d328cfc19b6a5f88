# Ended sagas are removed, and what prevents repeats only when that is asked for.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->define('s', [sql_step('a'), signal_step('go')], max_attempts => 1);
my %ids = map { $_ => $node->call('saga_start', 's', { '-a' => 'SELECT fail()' }, $_) }
  qw(ended waiting failed);
$node->await_step($_, 'go') for values %ids;
$node->call('saga_signal', $ids{ended}, 'go');
$node->call('saga_cancel', $ids{failed});
$node->start_sagas(1200, 's', a => 'SELECT fail()');
$node->all_end(
	's',
	'compensated 1200, compensation_failed 1, completed 1, running 1',
	'sagas are retained');

my $claims = q{SELECT inbox_claim('c', 'm'), saga_barrier('g', 'b', 'action')};
my $restart = sub { $node->call('saga_start', 's', { '-a' => 'SELECT fail()' }, shift) };
$node->sql($claims);

$node->reconfigure('saga_outbox.retention', '1s');
$node->all_end('s', 'compensation_failed 1, running 1', 'only ended ones are removed');
is($node->sql('SELECT count(DISTINCT saga_id) FROM saga_outbox.saga_log'), 2, 'with their logs');
is($restart->('ended'), $ids{ended}, 'a key outlives its saga');
is($node->saga_wait($ids{ended}), 'completed', 'and tells how it ended');
$node->refuses(
	q{SELECT saga_start('s', '{}', 'ended')},
	qr/another input/,
	'and which input it had');
is($node->sql($claims), 'f|f', 'claims and barriers stay');

$node->reconfigure('saga_outbox.idempotency_retention', '1s');
$node->becomes("BEGIN; $claims; ROLLBACK", 't|t', 'until idempotency_retention is set');
wait_until('the key is forgotten', sub { $restart->('ended') ne $ids{ended} });
is($restart->($_), $ids{$_}, "the key of a saga that is $_ is kept") for qw(waiting failed);
$node->call('saga_signal', $ids{waiting}, 'go');
$node->ends($ids{waiting}, qr/^completed/, 'a saga older than both goes on');

$node->finish;
done_testing();
