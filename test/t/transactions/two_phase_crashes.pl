# Either side of a two-phase commit is killed, with a saga at each stage.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["wal_writer_delay = '10s'"]);
my $remote = Outbox::Coordinator->launch(
	name => 'remote',
	streaming => 1,
	conf => ['synchronous_commit = off']);
$_->load('items.sql') for $node, $remote;
$node->link_to($_, $remote) for qw(open paused);
$node->link_to('self', $node);

my @foreign = ('other', 'saga_outbox_00000000-0000-0000-0000-000000000000_1');
$remote->sql("BEGIN; INSERT INTO handled DEFAULT VALUES; PREPARE TRANSACTION '$_'") for @foreign;

sub begin_saga ($sink, %input)
{
	my @steps = (two_phase_step('a', 'self'), two_phase_step('b', $sink, max_attempts => 10_000));
	return $node->run_steps([ @steps, signal_step('go') ], %input);
}

sub await_state ($id, $state)
{
	return wait_until("$id is $state", sub { $node->saga($id, 'state') eq $state });
}

# Returns the sagas' ids by stage.
sub reach_stages ()
{
	my %sagas = map { $_ => begin_saga('paused') } qw(undecided committing rolling_back);
	$node->await_step($_, 'go') for values %sagas;
	$node->call('outbox_pause', 'paused');
	$node->sink_shows('paused', 'state', 'paused', 'three sagas are prepared');
	$node->call('saga_signal', $sagas{committing}, 'go');
	$node->call('saga_cancel', $sagas{rolling_back});
	await_state($sagas{committing}, 'confirming');
	await_state($sagas{rolling_back}, 'compensating');

	$sagas{unsent} = begin_saga('paused');
	$node->await_step($sagas{unsent}, 'b');
	$remote->sql('SET synchronous_commit = on; INSERT INTO broken DEFAULT VALUES');
	$sagas{working} = begin_saga('open', b => 'SELECT linger()');
	$remote->becomes(q{SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'},
		't', 'and one is at work');
	return %sagas;
}

for my $kill ([ $node, 'postmaster' ], [ $remote, 'all' ])
{
	my ($victim, $process) = @$kill;
	my %sagas = reach_stages();

	$victim->crash($process);
	$remote->sql('DELETE FROM broken');
	$node->call('outbox_resume', 'paused');
	$node->call('saga_signal', $sagas{$_}, 'go') for qw(undecided unsent working);
	for my $stage (sort keys %sagas)
	{
		my $id = $sagas{$stage};
		my $end = join '|', $node->saga_wait($id), map { $_->effects($id) } $node, $remote;

		# A step that is prepared after its coordinator has died refuses its own repeat.
		my $lost = $stage eq 'working' && $victim == $node;
		my $expected =
			$lost                    ? qr/^(completed\|a\|b|compensated\|\|)$/
		  : $stage eq 'rolling_back' ? qr/^compensated\|\|$/
		  :                            qr/^completed\|a\|b$/;
		like($end, $expected, $victim->name . " dies while $stage");
	}
	is($node->held, 0, 'nothing stays prepared here');
	is( $remote->sql('SELECT gid FROM pg_prepared_xacts ORDER BY 1'),
		join("\n", @foreign),
		"and only others' transactions there");
}

# A missing standby lets the command take effect, and keeps its answer back.
sub lose_answer_to ($command, $code)
{
	my $waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '$command%'";
	$remote->reconfigure('synchronous_standby_names', 'absent');
	$remote->sql('CHECKPOINT');
	$code->();
	wait_until("$command waits", sub { $remote->sql("SELECT count(*) $waiting") });
	$remote->sql("SELECT pg_terminate_backend(pid, 60000) $waiting");
	return $remote->reconfigure('synchronous_standby_names', '');
}

$remote->reconfigure('synchronous_commit', 'on');

# The step's own lost attempt then takes the only slot with which its saga could begin.
$remote->append_conf('postgresql.conf', 'max_prepared_transactions = ' . (@foreign + 2));
$remote->restart;
my @steps = (two_phase_step('b', 'open', timeout => '4s'), two_phase_step('a', 'self'));
my $id;
lose_answer_to('PREPARE', sub { $id = $node->run_steps(\@steps) });
$node->ends(
	$id,
	qr/^compensated: .*b:unknown .*b:refused .*-b:succeeded$/,
	'the answer to PREPARE is lost');
is($remote->effects($id), '', 'and it is rolled back');

for my $case ([ 'COMMIT', 'saga_signal', 'completed b' ],
	[ 'ROLLBACK', 'saga_cancel', 'compensated ' ])
{
	my ($command, $decision, $expected) = @$case;
	$id = begin_saga('open');
	$node->await_step($id, 'go');
	lose_answer_to("$command PREPARED", sub { $node->call($decision, $id, 'go') });
	is($node->saga_wait($id) . ' ' . $remote->effects($id),
		$expected, "the answer to $command is lost");
}
is($remote->held, scalar @foreign, "only others' transactions are left");

$_->finish for $node, $remote;
done_testing();
