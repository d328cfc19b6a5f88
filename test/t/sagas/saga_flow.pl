# What steps get and in which order they run: after, when, versions, keys and the views.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('web', $receiver, topics => '{}');

$receiver->rules({ text => '{"receipt": 7}' });
$node->define('order', [sql_step('a'), http_step('b'), sql_step('c')]);
my $id = $node->call('saga_start', 'order', { n => 1 }, 'key-1');
$node->ends($id, 'completed: a:succeeded b:succeeded c:succeeded', 'steps run in order');
my ($request) = $receiver->requests('web/b');
is_deeply(
	decode_json($request->{body}),
	{
		saga_id => $id,
		key => 'key-1',
		step => 'b',
		op => 'action',
		idempotency_key => $request->{headers}{'idempotency-key'} // 'the header is missing',
		input => { n => 1 },
		results => { a => 'did a' } },
	'a remote step gets the context');
is(
	$node->sql(q{SELECT argument -> 'results' FROM effects WHERE label = 'c'}),
	'{"a": "did a", "b": {"receipt": 7}}',
	'an SQL step gets the results so far');
is(
	$node->saga(
		$id,
		q{name, version, key, current_step, input, results -> 'c', error, ended_at >= started_at}),
	'order|1|key-1||{"n": 1}|"did c"||t',
	'the view shows the saga');
is($node->call('saga_start', 'order', { n => 1 }, 'key-1'), $id, 'its key finds it again');
$node->refuses(
	q{SELECT saga_start('order', '{"n": 2}', 'key-1')},
	qr/another input/,
	'but not with another input');

$id = $node->start_saga('order', c => 'SELECT fail()');
$node->ends(
	$id,
	'compensated: a:succeeded b:succeeded c:refused -b:succeeded -a:succeeded',
	'a refusal compensates in reverse');
is($node->effects($id), 'a -a', 'the refused work is rolled back');
like($node->saga($id, 'error'), qr/failed on purpose/, 'the view says why');
my %keys =
  map { $_->{headers}{'idempotency-key'} => 1 } map { $receiver->requests("web/$_") } qw(b -b);
is(scalar keys %keys, 3, 'idempotency keys differ between sagas and between ops');

$node->define(
	'diamond',
	[
		sql_step('top'), http_step('left'),
		http_step('right', after => ['top']), sql_step('bottom', after => [qw(left right)])]);
$receiver->rules({ fault => 'hang' });
$id = $node->start_saga('diamond', bottom => 'SELECT fail()');
$receiver->await_count("web/$_", open => 1) for qw(left right);
is($node->effects($id), 'top', 'independent steps run at once, and their join waits');
$receiver->command('release');
$receiver->await_count("web/-$_", open => 1) for qw(left right);
is($node->effects($id), 'top', 'so do their compensations, and what they depend on waits');
$receiver->recover;
$node->ends($id, qr/^compensated: .* bottom:refused \S+ \S+ -top:succeeded$/, 'to be undone last');

$receiver->rules({ path => '/web/left', fault => 'hang' }, { path => '/web/right', status => 409 });
$id = $node->start_saga('diamond');
$node->await_history($id, qr/right:refused/);
$receiver->await_count('web/left', open => 1);
$receiver->recover;
$node->ends(
	$id,
	'compensated: top:succeeded right:refused left:succeeded -left:succeeded -top:succeeded',
	'a request in flight is waited for, then compensated');

$node->define(
	'conditional',
	[
		sql_step('a'), sql_step('b', when => '$.input.total > 100 && $.results.a == "did a"'),
		sql_step('c')]);
my @conditions = (
	[{ total => 101 }, 'completed: a:succeeded b:succeeded c:succeeded', 'true'],
	[{ total => 100 }, 'completed: a:succeeded b:skipped c:succeeded', 'false'],
	[{ total => 'many' }, 'compensated: a:succeeded b:refused -a:succeeded', 'ill-typed'],
	[
		{ total => 1, c => 'SELECT fail()' },
		'compensated: a:succeeded b:skipped c:refused -a:succeeded',
		'false leaves nothing to undo']);
$node->ends($node->start_saga('conditional', %{ $_->[0] }), $_->[1], "when: $_->[2]")
  for @conditions;

$node->define('changing', [signal_step('go'), sql_step('old')]);
my $old = $node->start_saga('changing');
is($node->define('changing', [signal_step('go'), sql_step('new')]), 2, 'a change makes a version');
my $new = $node->start_saga('changing');
$node->call('saga_signal', $_, 'go') for $old, $new;
$node->ends($old, 'completed: go:succeeded old:succeeded', 'a running saga keeps its own');
$node->ends($new, 'completed: go:succeeded new:succeeded', 'a new one takes the latest');

$node->define('plain', [sql_step('a')]);
$node->sql(
	q{BEGIN; SELECT saga_start('plain'); ROLLBACK;
	  BEGIN; SAVEPOINT s; SELECT saga_start('plain'); ROLLBACK TO s; COMMIT;
	  BEGIN; SELECT saga_start('plain'); PREPARE TRANSACTION 'no'});
$id = $node->sql(q{BEGIN; SELECT saga_start('plain'); PREPARE TRANSACTION 'yes'});
$node->ends(
	$node->start_saga('plain'),
	'completed: a:succeeded',
	'a prepared start delays no other');
$node->sql(q{ROLLBACK PREPARED 'no'; COMMIT PREPARED 'yes'});
$node->all_end('plain', 'completed 2', 'only committed starts run, COMMIT PREPARED included');
$node->refuses(
	q{SELECT saga_wait(saga_start('plain'))},
	qr/commit/i,
	"saga_wait does not wait for the caller's own saga");

$node->finish;
done_testing();
