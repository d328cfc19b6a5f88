# A saga whose bookkeeping is damaged is set aside for a person, and stops no other.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');

my $runs = 'UPDATE saga_outbox.saga_runs SET';
my %damage = (
	short_state => "$runs steps = substr(steps, 2) WHERE id = :id",
	unknown_phase => "$runs steps = set_byte(steps, 0, 99) WHERE id = :id",
	missing_target => "$runs steps = set_byte(steps, 0, 9) WHERE id = :id",
	unknown_state => "$runs state = 'walking' WHERE id = :id",
	no_definition => "$runs definition_id = -definition_id WHERE id = :id",
	clashing_entry => "$runs entry_count = 0 WHERE id = :id",
	unknown_mail => q{UPDATE saga_outbox.saga_mail SET kind = 'what' WHERE saga_id = :id},
	stray_mail => 'UPDATE saga_outbox.saga_mail SET step = 999 WHERE saga_id = :id',
	no_entry => 'DELETE FROM saga_outbox.saga_entries WHERE saga_id = :id',
	healthy => 'SELECT :id');
$node->define('s', [ sql_step('a'), signal_step('go'), sql_step('z') ]);
my %id = map { $_ => $node->start_saga('s') } keys %damage;
$node->await_step($_, 'go') for values %id;

my $script = join '', map { "SELECT saga_signal('$id{$_}', 'go'); " . $damage{$_} =~ s/:id/'$id{$_}'/r . ';' }
  sort keys %damage;
$node->sql("BEGIN; $script COMMIT");
$node->ends(delete $id{healthy}, 'completed: a:succeeded go:succeeded z:succeeded', 'a healthy saga goes on');
$node->ends(delete $id{no_entry}, 'completed: go:succeeded z:succeeded', 'so does one that only lacks history');
$node->becomes('SELECT count(*) FROM saga_outbox.sagas WHERE needs_person', 8, 'the others need a person');
$node->ends($id{$_}, 'stuck: a:succeeded set_aside', "$_: it is set aside") for sort keys %id;
like($node->saga($id{no_definition}, 'error'), qr/set aside: .*definition/, 'with the cause');
$node->health_reports('damaged_sagas', '8 saga', 'health fails');
is( $node->sql(
		q{SELECT count(DISTINCT payload -> 'saga_id'), count(*) FROM saga_outbox.messages
		  WHERE topic = 'saga_outbox.alert.saga_needs_person'}),
	'8|8',
	'each has raised an alert');
unlike(slurp_file($node->logfile), qr/executor.* exited with exit code 1/, 'no executor was lost');

$node->refuses("SELECT saga_retry('$id{no_definition}')",
	qr/definition/, 'a saga that cannot be read cannot be retried');
$node->sql($damage{no_definition} =~ s/:id/'$id{no_definition}'/r);
for my $kind (qw(no_definition clashing_entry))
{
	$node->call('saga_retry', $id{$kind});
	$node->ends(
		$id{$kind},
		'completed: a:succeeded set_aside retried go:succeeded z:succeeded',
		"$kind: once it can be, it goes on with the mail that it had");
}
$node->call('saga_retry', $id{stray_mail});
$node->call('saga_signal', $id{stray_mail}, 'go');
$node->ends($id{stray_mail}, qr/^completed: .* retried mail_dropped go/, 'a retry gives up unreadable mail');
$node->call('saga_cancel', $id{unknown_mail});
$node->ends($id{unknown_mail}, qr/^compensated: .* -a:succeeded/, 'so does a cancellation');

$node->refuses("SELECT saga_resolve('$id{short_state}', 'by hand')",
	qr/"state"/, 'whoever finishes one by hand must say which way');
$node->refuses("SELECT saga_resolve('$id{short_state}', 'by hand', '{}')",
	qr/"state"/, 'also if there is a result');
$node->call('saga_resolve', $id{$_}, 'by hand', { state => 'Compensated' })
  for qw(short_state unknown_phase missing_target unknown_state);
$node->ends($id{short_state}, 'compensated: a:succeeded set_aside resolved', 'and so ends it');
is( $node->sql(
		q{SELECT bool_and(ok), (SELECT count(*) FROM saga_outbox.saga_mail_aside)
		  FROM saga_outbox.health WHERE check_name ~ 'sagas'}),
	't|0',
	'nothing is left');

my ($signalled, $forgotten) = map { $node->start_saga('s') } 1, 2;
$node->await_step($_, 'go') for $signalled, $forgotten;
$node->sql($damage{short_state} =~ s/:id/'$signalled'/r);
$node->call('saga_signal', $signalled, 'go');
$node->ends($signalled, 'stuck: a:succeeded set_aside', 'a signal to a damaged saga does not fail its sender');
like($node->sql('SELECT saga_outbox.report()'), qr/$signalled/, 'the report shows that saga');
$node->sql($damage{no_definition} =~ s/:id/'$forgotten'/r);
$node->call('saga_resolve', $forgotten, 'by hand', { state => 'completed' });
is($node->saga_wait($forgotten), 'completed', 'one that no executor has come to can be ended too');

$node->call('outbox_pause', 'web');
my $id = $node->run_steps([ http_step('a') ]);
$node->sink_shows('web', 'pending', 1, 'a request waits');
$node->sql(qq{DELETE FROM saga_outbox.log_0 WHERE headers ->> 'idempotency-key' LIKE '$id%'});
$node->ends($id, 'stuck: set_aside', 'a saga whose request has vanished from the log is set aside');
$node->call('outbox_resume', 'web');
$node->call('saga_retry', $id);
$node->ends($id, 'completed: set_aside retried a:unknown a:succeeded', 'and a retry sends another');

$node->finish;
done_testing();
