# Marked payloads and secrets are put in every place that can hold one, and quoted by every kind of
# failure. Then each level reads all that it can and calls all that it can: see look_around.sql.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $url = $receiver->url('SECRET?SECRET={id}') =~ s{//}{//SECRET:SECRET\@}r;
my $data = { topic => 'PAYLOAD', long => 'PAYLOAD ' x 200 };
my $headers = { who => 'PAYLOAD' };
my %once = (max_attempts => 1, topics => '{t}');

$node->sql(
	q{CREATE FUNCTION quote_it(jsonb) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN RAISE '%', coalesce($1 -> 'payload', $1 #> '{input,payload}', $1 -> 'input') USING DETAIL = $1; END $$;
	  CREATE FUNCTION echo(jsonb) RETURNS jsonb LANGUAGE sql RETURN $1 -> 'input';
	  CREATE TABLE private (id text PRIMARY KEY);
	  SELECT undo_track('private')});

# The receiver repeats the secrets and the payload in its answers.
$receiver->rules({ status => 409, text => 'SECRET PAYLOAD' });
$node->sink(
	'web', 'http', %once,
	url => $url,
	verify => $url,
	headers => { a => 'SECRET' },
	secret => 'whsec_' . 'SECRETAA' x 3);
$node->sink('bearer', 'http', %once, url => $receiver->url(''), bearer_token => 'SECRET', proxy => $url);
$node->sink(
	'oauth', 'http', %once,
	url => $receiver->url(''),
	oauth2 => { token_url => $url, client_id => 'SECRET', client_secret => 'SECRET' });

# The other server would log its functions' errors, and here it is this one.
$node->sink(
	'remote', 'postgres', %once,
	conninfo => $node->connstr('postgres') . ' password=SECRET options=--log_min_messages=fatal',
	password => 'SECRET',
	function => 'quote_it');
$node->sink('here', 'sql', %once, function => 'quote_it');
$node->sink('queue', 'pull', %once);

my $message = $node->enqueue('t', $data, key => 'k', dedupe_key => 'k', headers => $headers);
$node->enqueue('t', $data, key => 'k');
$node->enqueue('t', $data, headers => $headers, deliver_at => \q{now() + '1 day'});
$node->sql(q{SELECT outbox_enqueue_bytes('other', 'PAYLOAD')});
$node->becomes(q{SELECT outbox_nack('queue', id, payload::text) FROM outbox_lease('queue')},
	't', 'a consumer quotes the payload');
$node->sink_shows($_, 'dead', 1, "$_ has a dead letter") for qw(web bearer remote here queue);
$node->sink_shows('oauth', 'state', 'down', 'oauth is down');

my %quoting = (action => { sql => 'quote_it' }, max_attempts => 1);
my %echoing = (action => { sql => 'echo' });
my $echo = sql_step('a', %echoing);
my @sagas = (
	refused => [$echo, sql_step('b', %quoting)],
	parent => [sql_step('a', action => { saga => 'refused' })],
	stuck => [sql_step('a', %echoing, pivot => 1), sql_step('b', %quoting)],
	failed => [
		sql_step('a', %echoing, compensation => { sql => 'quote_it' }, max_attempts => 1),
		sql_step('b', action => { sink => 'remote', function => 'quote_it' })],
	web => [http_step('a')],
	replied => [reply_step('a')],
	cancelled => [signal_step('a')],
	waiting => [$echo, signal_step('b'), signal_step('early')]);
my %id;
while (my ($name, $steps) = splice @sagas, 0, 2)
{
	$node->define($name, $steps);
	$id{$name} = $node->call('saga_start', $name, $data, 'k', $headers);
}
$node->call('saga_signal', delete $id{waiting}, 'early', $data);
$node->call('saga_reply', $id{replied}, 'a', 'action', 'false', $data);
$node->call('saga_cancel', $id{cancelled}, 'PAYLOAD');

for my $check ({ sql => 'quote_it' }, { publish => 'ask', await_reply => JSON::PP::true })
{
	$id{$check} = $node->call('outbox_prepare', 't', $data, { %$check, max_attempts => 1 }, '0', 'k', $headers);
	$node->call('saga_reply', $id{$check}, 'check_back', 'action', 'false', $data) if $check->{publish};
}
$id{transaction} = $node->call('saga_begin', 'k');
$node->call('saga_add_branch', $id{transaction}, { compensation => { sql => 'echo' } }, $data);
$node->call('saga_cancel', $id{transaction}, 'PAYLOAD');
$node->saga_wait($_) for values %id;

$node->sql(
	qq{BEGIN; SELECT undo_join(gen_random_uuid()); INSERT INTO private VALUES ('IMAGE'); COMMIT;
	SELECT saga_barrier('k', 'k', 'action'), saga_barrier_result('k', 'k', 'action', '"PAYLOAD"');
	CREATE TABLE known (type regtype, value text);
	GRANT SELECT ON known TO PUBLIC;
	INSERT INTO known SELECT 'uuid', id FROM saga_outbox.sagas;
	INSERT INTO known SELECT 'integer', id FROM saga_outbox.sink_definitions;
	INSERT INTO known SELECT 'text', name FROM saga_outbox.sinks;
	INSERT INTO known SELECT 'text', name FROM saga_outbox.saga_definitions;
	INSERT INTO known VALUES ('uuid', '$message'), ('text', 't'), ('text', 'k'), ('text', 'a'), ('text', 'action'),
		('jsonb', '{"compensation": "auto"}'), ('boolean', 'false'), ('interval', '0'), ('bigint', '0'),
		('timestamptz', '-infinity'), ('regclass', 'private');
	ANALYZE});

# Bytes are shown in hex.
sub lines_with ($mark, $text)
{
	my $hex = unpack 'H*', $mark;
	return join "\n", map { substr $_, 0, 300 } grep { /$mark|$hex/ } split /\n/, $text;
}

is(lines_with($_, $node->sql('TABLE pg_stats')), '', "statistics keep no $_") for qw(PAYLOAD SECRET IMAGE);

my $script = slurp_file('test/lib/look_around.sql');
for my $level (qw(produce monitor consume admin))
{
	$node->sql("CREATE ROLE $level LOGIN; SELECT saga_outbox.grant_access('$level', '$level')");
	my ($status, $rows, $notices) = $node->psql('postgres', $script, extra_params => [-U => $level]);
	is($status, 0, "$level looks around") or diag substr $notices, -500;
	is(lines_with($_, "$rows\n$notices"), '', "and finds no $_") for qw(SECRET IMAGE);
	if ($level =~ /consume|admin/) { isnt(lines_with('PAYLOAD', $rows), '', 'but finds payloads'); }
	else { is(lines_with('PAYLOAD', "$rows\n$notices"), '', 'and no PAYLOAD'); }
}

is(lines_with($_, slurp_file($node->logfile)), '', "the server's log has no $_") for qw(PAYLOAD SECRET IMAGE);

$node->finish;
done_testing();
