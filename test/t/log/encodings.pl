# Whatever the database's encoding, text leaves as UTF-8. Text that cannot is refused on the way in,
# and stops no worker.

use strict;
use warnings;

use Encode qw(decode FB_CROAK);
use Outbox::Test;

my $node = Outbox::Coordinator->launch(extension => 0);
my $receiver = Outbox::Receiver->new;

# SQL for an e with an acute accent, and for a byte that is no UTF-8. Then the first as it is sent.
my ($accent, $junk) = (q{convert_from('\xc3a9', 'UTF8')}, q{convert_from('\xe9', 'SQL_ASCII')});
my $on_wire = "\xc3\xa9";

sub step_of { return "jsonb_build_array(jsonb_build_object('name', $_[0], 'action', $_[1]))" }
my $post = q{'{"sink": "web"}'::jsonb};

# Statements that bring the text $T in, after which it must reach the receiver.
my %ways_in = (
	topic => q{SELECT outbox_enqueue('t' || $T, '1')},
	key => q{SELECT outbox_enqueue('t', '1', key => $T)},
	payload => q{SELECT outbox_enqueue('t', to_jsonb($T))},
	"a payload's member name" => q{SELECT outbox_enqueue('t', jsonb_build_object($T, 1))},
	header => q{SELECT outbox_enqueue('t', '1', headers => jsonb_build_object('h', $T))},
	'a delayed payload' => q{SELECT outbox_enqueue('t', to_jsonb($T), deliver_at => now() + '20ms')},
	'a half message' => q{SELECT outbox_commit(outbox_prepare('t', to_jsonb($T), '{"sql": "act"}'))},
	"a half message's key" => q{SELECT outbox_commit(outbox_prepare('t', '1', '{"sql": "act"}', key => $T))},
	'the key of bytes' => q{SELECT outbox_enqueue_bytes('t', '\xff', key => $T)},
	'a captured key' => q{INSERT INTO notes VALUES ($T, '')},
	'a captured value' => q{INSERT INTO notes VALUES (gen_random_uuid(), $T)},
	"a saga's input" => q{SELECT saga_start('post', to_jsonb($T))},
	"a saga's key" => q{SELECT saga_start('post', key => $T)},
	"a step's name" => "SELECT saga_define('n', @{[ step_of('$T', $post) ]}), saga_start('n')",
	"a step's topic" => "SELECT saga_define('p', @{[ step_of(q{'a'}, q{jsonb_build_object('publish', 't' || $T)}) ]}),
		saga_start('p')",
	"a sink's header" => q{SELECT outbox_alter_sink('all', jsonb_build_object('headers', jsonb_build_object('h', $T)));
		SELECT outbox_enqueue('t', '1')},
	"a sink's source" => q{SELECT outbox_alter_sink('all',
			jsonb_build_object('format', 'cloudevents', 'source', $T));
		SELECT outbox_enqueue('t', '1')});

# A saga with only SQL steps can use any text, so these are judged by the step that would send them.
my %ways_to_a_step = (
	"a later step's input" => q{SELECT id FROM saga_start('relay', to_jsonb($T)) id, saga_signal(id, 'go')},
	'a signal' => q{SELECT id FROM saga_start('relay') id, saga_signal(id, 'go', to_jsonb($T))},
	'a reply' => q{SELECT id FROM saga_start('ask') id, saga_reply(id, 'q', 'action', true, to_jsonb($T))},
	"a step's result" => q{DELETE FROM broken; INSERT INTO broken VALUES ($T); SELECT saga_start('compute')});

sub wire_text
{
	return map { join "\n", @{ $_->{lines} }, $_->{body} } $receiver->requests($node->database);
}

sub settle
{
	wait_until('no saga runs',
		sub { $node->sql(q{SELECT count(*) FROM saga_outbox.sagas WHERE state ~ 'ing$'}) == 0 });
	wait_until('no message is delayed',
		sub { $node->sql('SELECT count(*) FROM saga_outbox.scheduled') == 0 });
	return $node->drain('all');
}

sub set_up
{
	my ($database) = @_;
	$node->sql("CREATE DATABASE $database ENCODING '$database' TEMPLATE template0");
	$node->use_database($database)->sql('CREATE EXTENSION saga_outbox');
	$node->load('steps.sql');
	my $url = $receiver->url($database);
	$node->http_sink('all', $receiver, url => $url, topics => '{t*,saga_outbox.alert.*}', format => 'envelope');
	$node->http_sink('web', $receiver, url => $url, topics => '{}');
	$node->sql(q{CREATE TABLE notes (id text PRIMARY KEY, note text); SELECT outbox_capture('notes', 't')});
	my $call = { name => 'call', action => { sink => 'web' } };
	$node->define('post', [$call]);
	$node->define('relay', [signal_step('go'), $call]);
	$node->define('ask', [reply_step('q', compensation => undef), $call]);
	return $node->define('compute', [{ name => 'f', action => { sql => function('give') } }, $call]);
}

# A function that gives the text in "broken" as its result, or as its error.
sub function
{
	my ($what) = @_;
	my $action = $what eq 'give' ? 'RETURN to_jsonb(text)' : q{RAISE 'bad %', text};
	$node->sql(
		"CREATE OR REPLACE FUNCTION $what(jsonb) RETURNS jsonb LANGUAGE plpgsql
		 AS \$\$ DECLARE text text := (TABLE public.broken); BEGIN $action; END \$\$");
	return $what;
}

sub delivers
{
	my ($statement, $name) = @_;
	my $before = () = wire_text();
	$node->sql($statement);
	settle();
	$node->alter_sink('all', format => 'envelope', source => undef, headers => undef);
	my @all = wire_text();
	return like(join('', @all[$before .. $#all]), qr/$on_wire/, $node->database . ": $name");
}

# Errors and reasons cannot be refused, and alerts quote them.
sub comes_as_error
{
	my ($text) = @_;
	$node->sql("DELETE FROM broken; INSERT INTO broken VALUES ($text)");
	$node->sql_sink("failing", function => function('complain'), max_attempts => 1);
	$node->sink('queue', 'pull', max_attempts => 1);
	$node->enqueue($_, 1) for qw(failing queue);
	$node->becomes("SELECT outbox_nack('queue', id, $text) FROM outbox_lease('queue')", 't', 'a nack');
	$node->sink_shows($_, 'dead', 1, "an error of sink $_ is recorded") for qw(failing queue);
	$node->call('outbox_drop_sink', $_, 'true') for qw(failing queue);

	my $fails = { sql => 'complain', max_attempts => 1 };
	$node->ends($node->run_steps([sql_step('a', compensation => $fails), sql_step('z', action => $fails)]),
		qr/^compensation_failed/, "a step's error is recorded");
	$node->ends($node->sql("SELECT id FROM saga_start('relay') id, saga_cancel(id, $text)"),
		qr/^compensated/, "and a reason to cancel");
	return settle();
}

sub result_of_answer
{
	my ($answer) = @_;
	$receiver->rules({ text => $answer });
	my $id = $node->start_saga('post');
	my $state = $node->saga_wait($id);
	$receiver->rules;
	return "$state " . $node->saga($id, q{convert_to((results -> 'call')::text, 'UTF8')::text}) =~
	  s/\\x(\w+)/pack 'H*', $1/er;
}

for my $database (qw(latin1 sql_ascii))
{
	set_up($database);
	my $dispatcher = $node->sync;
	my %ways = (%ways_in, %ways_to_a_step);
	delivers($ways{$_} =~ s/\$T/$accent/r, "$_ arrives as UTF-8") for sort keys %ways;
	comes_as_error($accent);

	is(result_of_answer(qq{"$on_wire"}), qq{completed "$on_wire"}, 'an answer is read as UTF-8');
	is(result_of_answer("\xe9"), 'completed null', 'one that is not UTF-8 has no result');
	like(result_of_answer($_), qr/^completed/, 'a character that the database lacks stops no saga')
	  for qq{"\xe2\x82\xac"}, '"\u20ac"';

	if ($database eq 'sql_ascii')
	{
		$node->refuses($ways_in{$_} =~ s/\$T/$junk/r, qr/encoding "UTF8"/, "junk in $_ is refused")
		  for sort keys %ways_in;
		$node->refuses(
			"SELECT outbox_create_sink($junk, 'pull')",
			qr/encoding "UTF8"/,
			"and in a sink's name, which alerts carry");
		for my $way (sort keys %ways_to_a_step)
		{
			my $id = $node->sql($ways_to_a_step{$way} =~ s/\$T/$junk/r);
			like($node->saga_wait($id) . $node->saga($id, 'error'),
				qr/^compensated.*encoding "UTF8"/, "junk in $way refuses the step that would send it");
		}
		comes_as_error($junk);
	}
	is_deeply([grep { !eval { decode('UTF-8', my $bytes = $_, FB_CROAK); 1 } } wire_text()],
		[], 'all that was sent is UTF-8');
	is($node->await_worker('dispatcher'), $dispatcher, 'and the dispatcher has met no error');
}

$node->finish;
done_testing();
