# Mutated answers to a saga's step, to "verify" and from a token service.

use strict;
use warnings;
use experimental 'signatures';

use Encode qw(encode_utf8);
use Outbox::Fuzz;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
start_fuzzing($node);

# The models: what PostgreSQL's own functions make of the bytes.
$node->sql(
	q{CREATE FUNCTION result_of(answer bytea, repaired bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
	DECLARE
		result jsonb := 'null';
	BEGIN
		BEGIN
			RETURN convert_from(repaired, 'UTF8')::jsonb;
		EXCEPTION WHEN data_exception THEN
			RETURN coalesce(to_jsonb(nullif(convert_from(answer, 'UTF8'), '')), result);
		END;
	EXCEPTION WHEN data_exception THEN
		RETURN result;
	END $$});

my $tail = qr/[\x80-\xbf]/;
my $character = qr/[\x01-\x7f] | [\xc2-\xdf]$tail | (?!\xe0[\x80-\x9f]|\xed[\xa0-\xbf])[\xe0-\xef](?:$tail){2}
	| (?!\xf0[\x80-\x8f]|\xf4[\x90-\xbf])[\xf0-\xf4](?:$tail){3}/x;
my $pair = qr/\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}/;
my $bad_escape = qr/\\u0000|\\u[dD][89a-fA-F][[:xdigit:]]{2}/;

sub repaired ($answer)
{
	return $answer =~ s/^\xef\xbb\xbf//r =~
	  s{(\\\\|$pair)|$bad_escape|($character)|.}{$1 // $2 // "\xef\xbf\xbd"}gesr;
}

my @junk = ("\0", "\xff", "\xc3", "\xed\xa0\x80", '\u0000', '\ud800', '1e999999', "\xef\xbb\xbf");

sub random_answer (@samples)
{
	my $text = to_text(chance(0.3) ? pick(@samples) : mutate_json(@samples));
	$text = encode_utf8(chance(0.3) ? mutate_text($text) : $text);
	substr $text, rand length $text, 0, pick(@junk) if chance(0.2);
	return $text;
}

# The receiver gives these answers in turn. Returns the requests that got them.
sub answer_with
{
	my ($path, $cause_requests, @rules) = @_;
	my $before = $receiver->count($path, 'requests');
	$receiver->rules(map { +{ %$_, times => 1 } } @rules);
	$cause_requests->();
	return ($receiver->requests($path))[$before .. $before + $#rules];
}

my $running = 'SELECT count(*) FROM saga_outbox.sagas WHERE ended_at IS NULL';

sub run_sagas
{
	$node->start_sagas(100, 's');
	return wait_until('the sagas have ended', sub { $node->sql($running) == 0 });
}

# A result is stored, read again and passed to the next step.
$node->http_sink('web', $receiver, topics => '{}');
my $dispatcher = $node->sync;
$node->define('s', [{ name => 'call', action => { sink => 'web' } }, sql_step('next')], max_attempts => 1);
my @results = generate(
	3,
	sub {
		my @answers = map { random_answer({ a => [1.5, "\x{e9}\n", undef], b => { c => '' } }, [0]) } 1 .. 100;
		my @requests = answer_with('web', \&run_sagas,
			map { +{ text => $_ } } @answers);
		my $cases = join ', ',
		  map {
			sprintf q{('%s'::uuid, '\x%s'::bytea, '\x%s'::bytea)}, decode_json($requests[$_]{body})->{saga_id},
			  unpack('H*', $answers[$_]), unpack('H*', repaired($answers[$_]))
		  }
		  0 .. 99;
		return split /\n/, $node->sql(
			"SELECT argument #> '{results,call}' = result_of(answer, repaired), answer
			 FROM (VALUES $cases) c (saga_id, answer, repaired) LEFT JOIN effects USING (saga_id)");
	});
agrees(\@results, sub { /^t/ }, 'a result is the repaired JSON, or else the text, or else null');

# Somewhere among these depths the stack runs out, in one function after another.
my @deep = map { ('[' x $_) . (']' x $_) } map { int 1000 * 1.3**$_ } 0 .. 20;
$receiver->rules(map { +{ text => $_, times => 1 } } @deep);
$node->start_sagas(scalar @deep, 's');
$node->becomes($running, 0, 'deep nesting keeps no saga from ending');

my @waits = ('0', '1', '-1', '9' x 30, '1.5', 'Fri, 31 Dec 1999 23:59:59 GMT', 'Thu, 01 Jan 9999 00:00:00 GMT');
$node->http_sink('t', $receiver, backoff => '1ms', max_backoff => '2ms', max_attempts => 1e9);
my @statuses = generate(
	100,
	sub {
		my $wait = mutate_text(pick(@waits)) =~ s/[^ -~]//gr;
		my $status = pick(429, 503, grep { $_ != 410 } 300 + int rand 700);
		return { status => $status, headers => { 'Retry-After' => $wait } };
	});
my @sent = answer_with('t', sub { $node->enqueue('t', 1); $node->drain('t') }, @statuses, {});
agrees(\@sent, sub { defined }, 'no status but 2xx delivers, and no Retry-After outlasts max_backoff');

# A message that fails with 500 is asked about, until an answer settles it or has it sent again.
$node->http_sink('v', $receiver, verify => '/asked?{id}', backoff => '1ms', max_backoff => '2ms');
my @verdicts = generate(
	40,
	sub {
		my $answer = random_answer({ received => JSON::PP::true }, { id => [1], received => JSON::PP::false });
		my $before = $receiver->count('v', 'requests');
		$receiver->rules({ status => 500, times => 1 }, { text => $answer, times => 1 }, { status => 404, times => 1, body => '' });
		$node->enqueue('v', 1);
		$node->drain('v');
		return { answer => $answer, believed => $receiver->count('v', 'requests') == $before + 1 };
	});
agrees(\@verdicts, sub { !$_->{believed} || $_->{answer} =~ /"received"\s*:\s*"?true/i }, 'only a yes keeps a message from being sent again');
agrees([grep { $_->{answer} eq '{"received":true}' } @verdicts], sub { $_->{believed} }, 'and a plain yes does');

# Each token is rejected, so that the sink asks for another.
my @tokens = generate(100, sub { random_answer({ access_token => 'abc.DEF', expires_in => 60 }, { error => 'x', access_token => 't' }) });
$receiver->rules(
	(map { +{ path => '/token', text => $_, times => 1 } } @tokens),
	{ path => '/token', text => '{"access_token": "last"}' },
	{ path => '/o', status => 401 });
$node->http_sink('o', $receiver, backoff => '1ms', max_backoff => '2ms', max_attempts => 1e9,
	oauth2 => { token_url => $receiver->url('token'), client_id => 'i', client_secret => 's' });
$node->enqueue('o', 1);
$receiver->await_count('token', requests => @tokens + 1);
agrees([$receiver->requests('o')], sub { $_->{headers}{authorization} =~ /\ABearer [!-~]+\z/ }, 'a token is one printable word');

is($node->await_worker('dispatcher'), $dispatcher, 'the dispatcher has met no error');
$node->finish;
done_testing();
