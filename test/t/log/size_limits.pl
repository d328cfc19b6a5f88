# Each limit of docs/limits.md admits what is just within it, and refuses the next with its name.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $MB = 1 << 20;

$node->sql(
	q{CREATE FUNCTION x(size int) RETURNS text LANGUAGE sql RETURN repeat('x', size);
	  CREATE FUNCTION stored(size int) RETURNS jsonb LANGUAGE sql RETURN to_jsonb(x(size - 12));
	  CREATE FUNCTION nested(depth int) RETURNS jsonb LANGUAGE sql
		RETURN (repeat('[', depth) || repeat(']', depth))::jsonb;
	  CREATE FUNCTION nested_objects(depth int) RETURNS jsonb LANGUAGE sql
		RETURN (repeat('{"a": [1], "bb": "c", "deep": ', depth - 1) || '{}' || repeat('}', depth - 1))::jsonb;
	  CREATE FUNCTION steps(count int, more jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql RETURN (
		SELECT jsonb_agg(jsonb_build_object('name', n, 'action', '{"sql": "make"}'::jsonb) || more)
		FROM generate_series(1, count) n);
	  CREATE FUNCTION make(step jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
		DECLARE result jsonb;
		BEGIN EXECUTE 'SELECT ' || (step -> 'input' ->> 'make') INTO result; RETURN result; END $$});
$node->http_sink('web', $receiver, topics => '{t}', max_attempts => 1);
$node->define('waits', [signal_step('go'), reply_step('ask')]);
my $saga = $node->start_saga('waits');
my $sink = "outbox_create_sink(random()::text, 'http', jsonb_build_object('url', '${\ $receiver->url('s')}'";
my $branch = q{'{"confirm": {"sql": "make"}}'};

# The largest N that passes, the query, and the error for the next, with SQLSTATE 54000 unless given.
my @limits = (
	[16 * $MB, q{outbox_enqueue('t', to_jsonb(x(N - 2)))}, 'payload is larger than 16777216'],
	[16 * $MB, q{outbox_enqueue_bytes('t', x(N)::bytea)}, 'payload is larger than 16777216'],
	[16 * $MB, q{outbox_prepare('t', to_jsonb(x(N - 2)), '{"sql": "make"}', '1h')}, 'payload is larger'],
	[1000, q{outbox_enqueue('t', nested(N))}, 'payload is nested more than 1000'],
	[1000, q{outbox_enqueue('t', nested_objects(N))}, 'payload is nested more than 1000'],
	[1000, q{outbox_prepare('t', nested(N), '{"sql": "make"}', '1h')}, 'payload is nested'],
	[255, q{outbox_enqueue(x(N), '1')}, 'topic is too long.*255'],
	[1024, q{outbox_enqueue('t', '1', x(N))}, 'key is too long.*1024'],
	[1024, q{outbox_enqueue('t', '1', dedupe_key => x(N))}, 'dedupe_key is too long.*1024'],
	[64, q{outbox_enqueue('t', '1', NULL, jsonb_object_agg(n, 1)) FROM generate_series(1, N) n}, '64 headers'],
	[8192, q{outbox_enqueue('t', '1', NULL, jsonb_build_object('h', x(N - 1)))}, 'headers.*8192'],
	[8192, q{saga_start('waits', headers => jsonb_build_object('h', x(N - 1)))}, 'headers.*8192'],
	[1e6, q{outbox_read(max_messages => N)}, 'max_messages.*1000000', '22023'],

	[255, q{outbox_create_sink(x(N), 'pull')}, 'sink name.*255', '22023'],
	[1000, q{outbox_create_sink(random()::text, 'pull', topics => array_fill('t'::text, '{N}'))}, '1000 topic patterns'],
	[255, q{outbox_create_sink(random()::text, 'pull', topics => ARRAY[x(N)])}, 'pattern is too long.*255'],
	[8192, "$sink, 'bearer_token', x(N)))", 'bearer_token. is too long.*8192'],
	[255, "$sink, 'match_headers', jsonb_build_object('h', x(N * 1024))))", 'options are larger than 262144'],
	[64, "$sink, 'headers', jsonb_object_agg(n, 1))) FROM generate_series(1, N) n", '64 headers'],
	[8, "$sink, 'secret', array_fill('whsec_' || x(32), '{N}')))", 'secret.*8', '22023'],
	[4096, "$sink, 'concurrency', N))", 'concurrency.*4096', '22023'],
	[10000, "$sink, 'format', 'batch', 'batch_size', N))", 'batch_size.*10000', '22023'],
	[366, "$sink, 'timeout', 'N days'))", 'timeout.*1 year', '22023'],

	[256, q{saga_define('s', steps(N))}, 'definition is too large.*256 steps'],
	[127, q{saga_define('s', steps(N, jsonb_build_object('when', '"' || x(8150) || '"')))}, 'definition is too large.*1048576'],
	[255, q{saga_define(x(N), steps(1))}, 'name is too long.*255'],
	[255, q{saga_define('s', steps(1, jsonb_build_object('name', x(N))))}, 'step 1: the name is too long'],
	[256, "saga_add_branch(id, $branch) FROM saga_begin(NULL, '1h') id, generate_series(1, N)", 'too large.*256 steps'],
	[15, "saga_add_branch(id, $branch, stored($MB + 100)) FROM saga_begin(NULL, '1h') id, generate_series(1, N)", 'inputs are larger'],
	[16 * $MB, q{saga_start('waits', stored(N))}, 'input is larger than 16777216'],
	[1000, q{saga_start('waits', nested(N))}, 'input is nested'],
	[1024, q{saga_start('waits', key => x(N))}, 'key is too long.*1024'],
	[$MB, "saga_signal('$saga', 'go', stored(N))", 'data is larger than 1048576'],
	[1000, "saga_signal('$saga', 'go', nested(N))", 'data is nested'],
	[$MB, "saga_reply('$saga', 'ask', 'action', true, stored(N))", 'result is larger than 1048576'],
	[8192, "saga_cancel(saga_start('waits'), x(N))", 'reason is longer than 8192'],
	[1024, q{inbox_claim('c', x(N))}, 'key is longer than 1024'],
	[1024, q{saga_barrier('g', x(N), 'try')}, 'branch is longer than 1024']);

my $dispatcher = $node->await_worker('dispatcher');
for my $limit (@limits)
{
	my ($most, $query, $error, $code) = @$limit;
	my $script = join '', "\\set VERBOSITY verbose\n",
	  map { 'SELECT ' . ($query =~ s/\bN\b/$_/gr) . ";\n\\warn passed\n" } $most, $most + 1;
	$code //= 54000;
	like(($node->psql('postgres', $script))[2], qr/\Apassed\n\S+ ERROR: +$code: .*$error/s, "$most: $query");
}

$node->drain('web');
is($receiver->count('web', 'accepted'), 8, 'the largest messages are delivered');
is($node->await_worker('dispatcher'), $dispatcher, 'and nothing that was admitted stops the dispatcher');
$node->sql('SELECT outbox_drop_sink(name, true) FROM saga_outbox.sinks WHERE name <> $$web$$');

# As text this would be 13 GB.
$node->refuses(q{SELECT outbox_enqueue('t', ('[' || repeat('1e131071, ', 100000) || '0]')::jsonb)},
	'payload is larger', 'rendering stops at the limit');

sub outcome ($count, $expression)
{
	$node->sql("SELECT saga_define('makes', steps($count))");
	my $id = $node->start_saga('makes', make => $expression);
	return $node->saga_wait($id) . ' ' . $node->saga($id, 'error');
}

is(outcome(256, 'nested(2)'), 'completed ', 'a saga of 256 steps runs');
is(outcome(2, $_), 'completed ', "a result can be $_") for "stored($MB)", 'nested(1000)';
like(outcome(1, "stored($MB + 1)"), qr/^compensated 1: the result is too large/, 'but no larger');
like(outcome(1, 'nested(1001)'), qr/^compensated 1: the result is nested/, 'and no deeper');
like(outcome(17, "stored($MB - 100)"), qr/^compensated 17: the result is too large/, 'results add up');

sub answer (%rule)
{
	$receiver->rules(\%rule);
	my $id = $node->run_steps([http_step('a', compensation => undef)]);
	$node->saga_wait($id);
	return $node->saga($id, q{coalesce(error, jsonb_typeof(results -> 'a'))});
}

is(answer(size => $MB - 500), 'string', 'an answer can have 1 MB, with its headers');
like(answer(size => $MB), qr/answer is larger/, 'and no more');
is(answer(text => '[' x 1000 . ']' x 1000), 'array', 'it can have 1,000 levels');
is(answer(text => '[' x 1001 . ']' x 1001), 'string', 'and with more it is text');

$node->define('level 0', [sql_step('a')]);
$node->define("level $_", [sql_step('a', action => { saga => 'level ' . ($_ - 1) })]) for 1 .. 17;
is($node->saga_wait($node->start_saga('level 16')), 'completed', 'children go 16 deep');
my $deep = $node->start_saga('level 17');
$node->saga_wait($deep);
is($node->sql(q{SELECT count(*) FROM saga_outbox.sagas WHERE error ~ '^a: sagas are nested more than 16'}), 1, 'and not 17');

$node->finish;
done_testing();
