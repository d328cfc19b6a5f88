# Thousands of concurrent transfers within and between two banks: "home", which coordinates them and
# keeps crashing, and "away", which is behind HTTP and loses requests and answers. Afterwards every
# saga has ended and every balance is exact.
#
# CHAOS_SEED picks the random choices (the timing still varies) and CHAOS_ROUNDS the number of crashes.

use strict;
use warnings;

use Outbox::Test;

use IPC::Run;

my $seed = $ENV{CHAOS_SEED} // 1;
my $rounds = $ENV{CHAOS_ROUNDS} // 6;

# Only the extension flushes the WAL, so a crash takes back whatever it has not made safe.
my $node =
  Outbox::Coordinator->launch(conf => ["wal_writer_delay = '10s'", 'synchronous_commit = off']);
my %banks = (home => $node, away => Outbox::Coordinator->launch(name => 'away'));
$_->load('bank.sql') for values %banks;
$node->sql('CREATE TABLE transfers (id uuid, route text, input jsonb)');

my $receiver = Outbox::Receiver->new;
$receiver->command('seed', $seed);
$receiver->command('database', $banks{away}->connstr('postgres'));
$receiver->rules(
	{ chance => 0.02, status => 503 },
	{ chance => 0.02, status => 409 },
	{ chance => 0.02, fault => 'close' },
	{ chance => 0.03, call => 'serve', fault => 'close' },
	{ chance => 0.03, call => 'serve', status => 500 },
	{ chance => 0.005, call => 'serve', fault => 'hang' },
	{ chance => 0.005, call => 'serve', late => 1500 },
	{ call => 'serve' });
$node->http_sink('away', $receiver, topics => '{}');
$node->sql_sink('review', function => 'review');

# Remote actions give up soon, so that many are compensated with their outcome unknown.
sub entry
{
	my ($name, $bank) = @_;
	my %target = $bank eq 'home' ? (sql => 'book') : (sink => 'away', timeout => '1s');
	return sql_step(
		$name,
		action => { %target, max_attempts => 2 },
		compensation => { %target, max_attempts => 1000 });
}

for my $from (keys %banks)
{
	$node->define("$from $_",
		[entry('debit', $from), entry('credit', $_), reply_step('review', compensation => undef)])
	  for keys %banks;
}

$node->sql('CHECKPOINT');

my $ended = 'SELECT count(ended_at) FROM saga_outbox.sagas';
for my $round (1 .. $rounds)
{
	my $clients = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=4 --transactions=200 --rate=1500 --file=test/lib/money.pgbench),
			'--random-seed=' . ($seed * 1000 + $round),
			$node->connstr('postgres')],
		'>&',
		\my $output);
	my $target = $node->sql($ended) + 200;
	wait_until(
		'more transfers have begun and ended',
		sub {
			$node->sql("SELECT count(*) >= 600 * $round AND ($ended) >= $target FROM transfers") eq
			  't';
		});
	$node->crash((qw(all postmaster dispatcher))[$round % 3]);
	$clients->finish;
	note $output;
}

$node->becomes('SELECT state, count(*) FROM saga_outbox.sagas WHERE ended_at IS NULL GROUP BY 1',
	'', 'every saga has ended');
is(
	$node->sql(
		'SELECT id FROM transfers FULL JOIN saga_outbox.sagas s USING (id) WHERE route IS DISTINCT FROM name'
	),
	'',
	'there is one for each committed transfer');
cmp_ok(
	$node->sql(q{SELECT count(*) FROM saga_outbox.sagas WHERE state = 'completed'}),
	'>',
	300 * $rounds,
	'most have completed');
is(
	$node->sql(
		q{SELECT string_agg(DISTINCT outcome, ' ' ORDER BY outcome) FROM saga_outbox.saga_log
		  WHERE op = 'action' AND saga_id IN (SELECT id FROM saga_outbox.sagas WHERE state = 'compensated')}
	),
	'failed refused succeeded unknown',
	'others were compensated after every kind of outcome');
is(
	$node->sql(
		q{SELECT id FROM saga_outbox.sagas WHERE state = 'completed' AND (input -> 'approved' = 'false'
			OR (input #> '{credit,account}')::int > 20 OR (input #> '{credit,amount}')::int > 100)}),
	'',
	'none completed that had to be refused');

$receiver->command('settle');
my $total = 0;
for my $bank (sort keys %banks)
{
	my $expected = $node->sql(
		qq{SELECT a.id, 100000 + coalesce(sum((entry -> 'amount')::int), 0)
		   FROM accounts a LEFT JOIN (
			SELECT input -> step AS entry
			FROM saga_outbox.sagas, unnest('{debit,credit}'::text[], string_to_array(name, ' ')) e (step, bank)
			WHERE state = 'completed' AND bank = '$bank') entries ON (entry -> 'account')::int = a.id
		   GROUP BY 1 ORDER BY 1});
	is($banks{$bank}->sql('SELECT * FROM accounts ORDER BY id'),
		$expected, "each account at $bank matches the completed transfers");
	$total += $banks{$bank}->sql('SELECT sum(balance) FROM accounts');
}
is($total, 2 * 20 * 100_000, 'the total is exact');
$banks{away}->finish;

$node->finish;
done_testing();
