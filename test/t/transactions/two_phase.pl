# Two-phase commit with servers that do not have the extension.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my ($north, $south) =
  map { Outbox::Coordinator->launch(name => $_, preload => 0, extension => 0) } qw(north south);
for my $each ($north, $south)
{
	$each->load($_) for qw(steps.sql items.sql);
	$node->link_to($each->name, $each);
}
$node->load('items.sql');
$node->link_to('self', $node);

my @both = (two_phase_step('a', 'north'), two_phase_step('b', 'south'));
my %transfer = (a => 'SELECT add(1, -10)', b => 'SELECT add(1, 10)');

sub counts ()
{
	my $query = q{SELECT (TABLE item_counts) || ' holding ' || count(*) FROM pg_prepared_xacts};
	return join ', ', map { $_->sql($query) } $north, $south;
}

sub prepare_both ()
{
	my $id = $node->run_steps([ @both, signal_step('go') ], %transfer);
	$node->await_step($id, 'go');
	return $id;
}

my $id = prepare_both();
is(counts(), '100 100 100 holding 1, 100 100 100 holding 1', 'others see nothing');
is($south->sql('SELECT gid FROM pg_prepared_xacts'),
	"saga_outbox_${id}_2", 'the name is as documented');
$north->refuses(q{SET lock_timeout = '10ms'; SELECT add(1, 1)}, qr/lock timeout/, 'writers wait');
$node->call('saga_signal', $id, 'go');
is($node->saga_wait($id), 'completed', 'it completes');
is(counts(), '90 100 100 holding 0, 110 100 100 holding 0', 'on both servers');
is($node->saga($id, q{results -> 'b'}), '"did b"', "with the functions' results");

$node->ends(
	$node->run_steps(\@both, %transfer, b => 'SELECT add(1, -1000)'),
	'compensated: a:succeeded b:refused -a:succeeded',
	'one refuses');
$south->sql('ALTER TABLE items ADD code int UNIQUE INITIALLY DEFERRED');
$node->ends(
	$node->run_steps(\@both, %transfer, b => 'UPDATE items SET code = 1'),
	'compensated: a:succeeded b:refused -a:succeeded',
	'also when it is being prepared');
is(counts(), '90 100 100 holding 0, 110 100 100 holding 0', 'and the other is rolled back');

# Each has its first row before either asks for its second.
my @crossed = map {
	$node->run_steps(
		[
			two_phase_step('a', $_->[0]),
			signal_step('go'),
			two_phase_step('b', $_->[1], timeout => '2s') ],
		a => 'SELECT add(2, 1)',
		b => 'SELECT add(2, 1)')
} [qw(north south)], [qw(south north)];
$node->await_step($_, 'go') for @crossed;
$node->sql(q{SELECT saga_signal(id, 'go') FROM saga_outbox.sagas WHERE ended_at IS NULL});
my $ends = join ' ', sort map { $node->saga_wait($_) } @crossed;
like($ends, qr/^compensated comp/, 'a deadlock across servers ends');
my $n = $ends =~ /completed/ ? 101 : 100;
is(counts(), "90 $n 100 holding 0, 110 $n 100 holding 0", 'and leaves nothing behind');

$node->ends(
	$node->run_steps([ map { two_phase_step($_, 'self', timeout => '4s') } qw(a b) ], %transfer),
	qr/^compensated: .*b:refused.* -a:succeeded$/,
	'two steps cannot share a row');
$node->sql(q{SELECT undo_track('items')});
my $holder = $node->run_steps([ auto_step('a'), signal_step('go') ], %transfer);
$node->await_step($holder, 'go');
$node->ends(
	$node->run_steps([ two_phase_step('a', 'self') ], %transfer),
	'compensated: a:refused',
	"an automatic undo's lock is a refusal");
$node->call('saga_cancel', $holder);
$node->saga_wait($holder);
is($node->saga_wait($node->run_steps([ two_phase_step('a', 'self') ], %transfer)),
	'completed', "the coordinator's own database takes part");
is($node->sql('TABLE item_counts'), '90 100 100', 'like any other');

for my $meddling (
	[ 'ROLLBACK', 'saga_signal', qr/^stuck.*is gone, and was not committed/ ],
	[ 'COMMIT', 'saga_cancel', qr/^compensation_failed.*someone else has committed/ ],
	[ 'COMMIT', 'saga_signal', qr/^completed/ ],
	[ 'ROLLBACK', 'saga_cancel', qr/^compensated/ ])
{
	my ($command, $decision, $expected) = @$meddling;
	$id = $node->run_steps([ two_phase_step('a', 'north', max_attempts => 5), signal_step('go') ]);
	$node->await_step($id, 'go');
	$north->sql("$command PREPARED 'saga_outbox_${id}_1'");
	$node->call($decision, $id, 'go');
	$node->saga_wait($id);
	like($node->saga($id, 'state, error'), $expected, "$command by hand, then $decision");
}

$north->sql('DROP TABLE saga_outbox_receipts');
is($node->saga_wait($node->run_steps(\@both)),
	'completed', 'a dropped table of receipts is made again');

sub allow_prepared ($each, $count)
{
	$each->append_conf('postgresql.conf', "max_prepared_transactions = $count");
	return $each->restart;
}

my $check = q{SELECT ok FROM saga_outbox.health WHERE check_name = 'prepared_transactions'};
is($node->sql($check), 't', 'health has no complaint so far');
allow_prepared($south, 0);
$id = $node->run_steps([ two_phase_step('b', 'south', max_attempts => 10_000) ]);
$node->health_reports(
	'prepared_transactions',
	'max_prepared_transactions.*"south"',
	'it names a server that allows none');
allow_prepared($south, 1);
is($node->saga_wait($id), 'completed', 'the saga goes on when that is mended');

allow_prepared($north, 1);
$holder = prepare_both();
$id = $node->run_steps([ two_phase_step('a', 'north', max_attempts => 1, timeout => '400ms') ]);
$node->health_reports(
	'prepared_transactions',
	'max_prepared_transactions.*"north"',
	'and one that has run out');
my $with_locks = $node->run_steps([ auto_step('a'), two_phase_step('b', 'north', max_attempts => 2, timeout => '200ms') ], %transfer);
is($node->saga_wait($with_locks), 'compensated', 'a saga that has locked rows does not wait for ever');
$node->call('saga_cancel', $holder);
is($node->saga_wait($id), 'completed', 'the saga goes on when there is room, with no attempt spent');

$node->define('child', [ two_phase_step('c', 'north', max_attempts => 2, timeout => '200ms') ]);
$id = $node->run_steps([ two_phase_step('a', 'north'), { name => 'b', action => { saga => 'child' } } ]);
is($node->saga_wait($id), 'compensated', "a child does not wait for ever for its parent's slot");

# Two sinks lead to each server, and each has more connections than the server has slots.
for my $each ($north, $south)
{
	allow_prepared($each, 6);
	$each->sql(q{CREATE FUNCTION nothing(jsonb) RETURNS void LANGUAGE sql AS ''});
	$node->link_to($each->name . $_, $each) for 1, 2;
}

sub branch ($sink, %options)
{
	return {
		name => $sink,
		action => { sink => $sink, function => 'nothing', max_attempts => 3 },
		two_phase => JSON::PP::true,
		%options };
}

my %crowds = (
	'on one server' => [ [ map { branch($_) } qw(north1 north2) ] ],
	'in parallel' => [ [ map { branch($_, after => []) } qw(north1 north2) ] ],
	'in opposite orders' => [
		[ map { branch($_) } qw(north1 south1 south2) ],
		[ map { branch($_) } qw(south1 north1 north2) ] ]);
for my $name (sort keys %crowds)
{
	my $last = $crowds{$name}->$#*;
	$node->call('saga_define', "$name $_", $crowds{$name}[$_]) for 0 .. $last;
	$node->sql("SELECT saga_start('$name ' || n, '{}') FROM generate_series(1, 30), generate_series(0, $last) n");
	is($node->sql("SELECT DISTINCT saga_wait(id, '1 min') FROM saga_outbox.sagas WHERE name LIKE '$name %'"),
		'completed', "sagas with branches $name take turns for too few slots");
}

$north->sql(
	'CREATE ROLE guest LOGIN; GRANT ALL ON saga_outbox_receipts TO guest; REVOKE ALL ON pg_prepared_xacts FROM PUBLIC');
$node->link_to('guest', $north, conninfo => $north->connstr($north->database) . ' user=guest');
is($node->saga_wait($node->run_steps([ branch('guest', action => { sink => 'guest', function => 'nothing', max_attempts => 1 }) ])),
	'completed', 'a role that may not count the slots can still prepare');

$_->finish for $node, $north, $south;
done_testing();
