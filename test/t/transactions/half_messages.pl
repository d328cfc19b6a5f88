# Half messages and their check-back.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["wal_writer_delay = '10s'"]);
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver);
$node->http_sink('shop', $receiver, topics => '{}');

my %ask = (sink => 'shop', path => '/ask');

sub prepare ($payload, @rest) { return $node->call('outbox_prepare', 't', $payload, @rest); }

sub undecided ($id, $columns)
{
	return $node->sql("SELECT $columns FROM saga_outbox.half_messages WHERE id = '$id'");
}

sub copies ($id) {
	return $node->sql("SELECT count(*) FROM saga_outbox.messages WHERE id = '$id'");
}

sub outcome ($id) { return $node->saga_wait($id) . ' ' . copies($id); }

my $id = $node->sql(
	sprintf 'SET synchronous_commit = off; SELECT outbox_prepare(%s)',
	$node->literals('t', { a => 1 }, \%ask, '1h', 'k', { trace => 'x' }));
$node->crash;
is(undecided($id, 'topic, key, checks, needs_person'), 't|k|0|f',
	'a half message outlasts a crash');
$node->sql("BEGIN; SELECT outbox_commit('$id'); ROLLBACK");
is(copies($id), 0, 'and is no message yet');
$node->call('outbox_commit', $id) for 1, 2;
$node->drain('t');
is_deeply(
	[ map { [ @$_{qw(id key body)}, $_->{headers}{trace} ] } $receiver->requests('t') ],
	[ [ $id, 'k', '{"a": 1}', 'x' ] ],
	'once committed, it arrives once, under its id');
is(undecided($id, 'id'), '', 'and is no longer listed');
$node->refuses("SELECT outbox_rollback('$id')", qr/cannot roll back message/, 'that is final');

$id = prepare('null', \%ask, '1h');
$node->call('outbox_rollback', $id) for 1, 2;
is(outcome($id), 'compensated 0', 'one is rolled back');
$node->refuses("SELECT outbox_commit('$id')", qr/cannot commit message/, 'and so is that');
is($receiver->count('shop/ask', 'requests'), 0, 'nobody was asked');

for my $case ([ 'commit', 'completed 1' ], [ 'rollback', 'compensated 0' ])
{
	my ($word, $expected) = @$case;
	$receiver->rules({ times => 1, status => 503 }, { text => qq({"decision": "$word"}) });
	$id = prepare('"text"', \%ask, '0', 'k', { trace => 'x' });
	is(outcome($id), $expected, "the check-back says $word");
}
is_deeply(
	decode_json(($receiver->requests('shop/ask'))[-1]{body})->{input},
	{ id => $id, topic => 't', key => 'k', headers => { trace => 'x' }, payload => 'text' },
	'it is given the message');

my @junk = (
	(   map { { text => $_ } } '<html>OK</html>',
		'commit',
		'"commit"',
		'true',
		'["commit"]',
		'{"decision": true}',
		'{"decision": "maybe"}',
		'{"decision": "commit"',
		'{"a": {"decision": "commit"}}'),
	{ status => 200 },
	{ status => 204 },
	{ status => 409 },
	{ status => 404 },
	{ fault => 'garbage' },
	{ status => 500, text => '{"decision": "commit"}' });
$receiver->rules(map { { path => '/shop/ask', times => 1, %$_ } } @junk);
$id = prepare(1, { %ask, max_backoff => '10ms' }, '0');
is(outcome($id), 'stuck 0', 'no other answer decides');
is(undecided($id, 'checks, needs_person, last_error IS NOT NULL'),
	'15|t|t', 'after 15 it waits for a person');
is( $node->sql(
		"SELECT count(*) FROM saga_outbox.messages WHERE topic ~ 'needs_person' AND payload ->> 'saga_id' = '$id'"
	),
	1,
	'with an alert');
$node->refuses(
	"SELECT saga_resolve('$id', 'it was never paid')",
	qr/needs a decision/,
	'to resolve it does not send it');
$node->call('outbox_commit', $id);
is(outcome($id), 'completed 1', 'who can still decide');

$receiver->rules({ path => '/shop/slow', fault => 'hang' });
$id = prepare(1, { sink => 'shop', path => '/slow' }, '0');
$receiver->await_count('shop/slow', open => 1);
$node->call('outbox_commit', $id);
$receiver->recover;
is(outcome($id), 'completed 1', 'a decision does not wait for a check-back');

$id = prepare(1, { publish => 'ask', await_reply => JSON::PP::true }, '0');
$node->becomes(q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 'ask'},
	1, 'one is published');
$node->call('saga_reply', $id, 'check_back', 'action', 't', { decision => 'commit' });
is(outcome($id), 'completed 1', 'and answered by a reply');

$node->load('race.sql');
$node->sql(
	q{CREATE FUNCTION check_back(step jsonb) RETURNS jsonb LANGUAGE sql AS $$
		INSERT INTO effects (saga_id) VALUES ((step ->> 'saga_id')::uuid);
		SELECT jsonb_build_object('decision', step #> '{input,payload}')
	$$;
	INSERT INTO contests
	SELECT outbox_prepare('race', CASE WHEN random() < 0.5 THEN '"commit"'::jsonb ELSE '"rollback"' END, '{"sql": "check_back"}', delay),
		clock_timestamp() + delay
	FROM delays});
$node->race('outbox_commit', 'outbox_rollback');
is( $node->sql(
		q{SELECT c.id, state, told, copies FROM contests c JOIN saga_outbox.sagas USING (id),
			LATERAL (SELECT string_agg(DISTINCT function, ' ') FROM wins w WHERE w.id = c.id) w (told),
			LATERAL (SELECT count(*) FROM saga_outbox.messages m WHERE m.id = c.id) m (copies)
		WHERE (state, coalesce(told, ''), copies)
			NOT IN (('completed', 'outbox_commit', 1), ('compensated', 'outbox_rollback', 0))}),
	'',
	'commit, rollback and check-back race: each has one outcome, which its callers were told');

$node->sql(q{CREATE ROLE app LOGIN; SELECT saga_outbox.grant_access('app', 'produce')});

sub as_app ($target)
{
	return
	  'SET ROLE app; SELECT outbox_prepare(' . $node->literals('t', '"commit"', $target, '0') . ')';
}

$id = $node->sql(as_app({ sql => 'check_back' }));
is(outcome($id), 'completed 1', 'a producer names a function');
is($node->sql("SELECT who FROM effects WHERE saga_id = '$id'"), 'app', 'which runs as that role');
$node->refuses(as_app(\%ask), qr/permission denied to call sink/, 'it cannot name any sink');
$node->alter_sink('shop', open_to_producers => JSON::PP::true);
$receiver->rules({ text => '{"decision": "commit"}' });
is(outcome($node->sql(as_app(\%ask))), 'completed 1', 'but one that is open');

$node->finish;
done_testing();
