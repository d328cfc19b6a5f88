# The money tests: banks on servers of their own, concurrent transfers, crashes, and an audit.  The
# bank "home" coordinates.
#
# CHAOS_SEED picks the random choices (the timing still varies) and CHAOS_ROUNDS the number of crashes.
package Outbox::Banks;

use strict;
use warnings;
use experimental 'signatures';

use IPC::Run;
use Outbox::Test;

my $seed = $ENV{CHAOS_SEED} // 1;
my $opening_balance = 100_000;

# Each bank has so many accounts.  WAL is flushed only on demand, so a crash takes back whatever
# has not been made safe.
sub new ($class, $accounts, @others)
{
	my $self = bless { accounts => $accounts, names => [ 'home', @others ] }, $class;
	for my $name (@{ $self->{names} })
	{
		my $bank = $self->{banks}{$name} = Outbox::Coordinator->launch(
			name => $name,
			conf => [
				"wal_writer_delay = '10s'",
				'synchronous_commit = off',
				'max_connections = 100',
				'max_prepared_transactions = 200' ]);
		$bank->load('bank.sql');
		$bank->sql("INSERT INTO accounts SELECT generate_series(1, $accounts), $opening_balance");
	}
	$self->bank('home')->sql_sink('review', function => 'review');
	$self->bank('home')->sql("INSERT INTO routes VALUES ('$_')") for $self->routes;
	return $self;
}

sub bank ($self, $name) { return $self->{banks}{$name}; }

sub routes ($self)
{
	my @routes;
	for my $from (@{ $self->{names} })
	{
		push @routes, map { "$from $_" } @{ $self->{names} };
	}
	return @routes;
}

# Puts a bank's function behind an HTTP sink of the bank's name, which loses requests and answers.
sub serve_badly ($self, $name, $function)
{
	my $receiver = Outbox::Receiver->new;
	$receiver->command('seed', $seed);
	$receiver->command('database', $self->bank($name)->connstr('postgres'));
	$receiver->rules(
		{ chance => 0.02, status => 429 },
		{ chance => 0.01, status => 503 },
		{ chance => 0.02, status => 409 },
		{ chance => 0.02, fault => 'close' },
		{ chance => 0.03, call => $function, fault => 'close' },
		{ chance => 0.03, call => $function, status => 500 },
		{ chance => 0.005, call => $function, fault => 'hang' },
		{ chance => 0.005, call => $function, late => 1500 },
		{ call => $function });
	push @{ $self->{receivers} }, $receiver;
	return $self->bank('home')->http_sink($name, $receiver, topics => '{}');
}

# A saga for each route.  $entry makes a step from its name and its bank's.
sub define ($self, $entry)
{
	for my $route ($self->routes)
	{
		my ($from, $to) = split / /, $route;
		$self->bank('home')->define(
			$route,
			[
				$entry->('debit', $from),
				$entry->('credit', $to),
				reply_step('review', compensation => undef) ],
			max_attempts => 10_000);
	}
	return;
}

sub _start_clients ($self, $round, $count, $rate, $output)
{
	return IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=4 --file=test/lib/money.pgbench),
			'--transactions=' . $count / 4,
			"--rate=$rate",
			"--define=accounts=$self->{accounts}",
			'--define=routes=' . $self->routes,
			'--random-seed=' . ($seed * 1000 + $round),
			$self->bank('home')->connstr('postgres') ],
		'>&', $output);
}

# Each round begins up to $count transfers, $rate a second, and in their midst crashes the next of
# the victims, such as "home dispatcher".
sub transfer ($self, $count, $rate, @victims)
{
	my $home = $self->bank('home');
	my $counts = 'SELECT count(*), count(ended_at) FROM saga_outbox.sagas';

	$_->sql('CHECKPOINT') for values %{ $self->{banks} };
	$self->{rounds} = $ENV{CHAOS_ROUNDS} // @victims;
	for my $round (1 .. $self->{rounds})
	{
		my @before = split /\|/, $home->sql($counts);
		my $clients = $self->_start_clients($round, $count, $rate, \my $output);
		wait_until(
			'more transfers have begun and ended',
			sub {
				my ($begun, $ended) = split /\|/, $home->sql($counts);
				$begun >= $before[0] + 0.75 * $count && $ended >= $before[1] + 0.25 * $count;
			});
		my ($bank, $process) = split / /, $victims[ ($round - 1) % @victims ];
		$self->bank($bank)->crash($process);
		$clients->finish;
		note $output;
	}
	return;
}

# The methods from here on are tests.

sub _audit_sagas ($self, $least_completed)
{
	my $home = $self->bank('home');
	my $sagas = 'transfers t FULL JOIN saga_outbox.sagas s USING (id)';

	$home->becomes("SELECT state, count(*) FROM $sagas WHERE ended_at IS NULL GROUP BY 1",
		'', 'every transfer has ended');
	note $home->sql("SELECT state, count(*) FROM $sagas GROUP BY 1");
	is($home->sql("SELECT id FROM $sagas WHERE route IS NULL"), '', 'there is no other saga');
	cmp_ok(
		$home->sql("SELECT count(*) FROM $sagas WHERE state = 'completed'"),
		'>',
		$least_completed * $self->{rounds},
		'many have completed');
	return is(
		$home->sql(
			qq{SELECT id FROM $sagas WHERE state = 'completed' AND (t.input -> 'approved' = 'false'
				OR (t.input #> '{credit,account}')::int = 0 OR (t.input #> '{credit,amount}')::int > 100)}),
		'',
		'none completed that had to be refused');
}

sub _due_balances ($self, $name)
{
	return $self->bank('home')->sql(
		qq{SELECT a.id, $opening_balance + coalesce(sum((entry -> 'amount')::int), 0)
		   FROM accounts a LEFT JOIN (
			SELECT t.input -> step AS entry
			FROM transfers t JOIN saga_outbox.sagas USING (id),
				unnest('{debit,credit}'::text[], string_to_array(route, ' ')) e (step, bank)
			WHERE state = 'completed' AND bank = '$name') entries ON (entry -> 'account')::int = a.id
		   GROUP BY 1 ORDER BY 1});
}

# More than $least_completed transfers a round must have completed.
sub audit ($self, $least_completed)
{
	my $total = 0;

	$self->_audit_sagas($least_completed);
	$_->command('settle') for @{ $self->{receivers} // [] };
	for my $name (@{ $self->{names} })
	{
		my $bank = $self->bank($name);
		is_deeply(
			[ split /\n/, $bank->sql('SELECT id, balance FROM accounts ORDER BY id') ],
			[ split /\n/, $self->_due_balances($name) ],
			"each account at $name matches the completed transfers");
		is($bank->sql('SELECT count(*) FROM accounts WHERE frozen <> 0'), 0, 'nothing is frozen');
		is($bank->held, 0, 'no lock or prepared transaction is left');
		$total += $bank->sql('SELECT sum(balance) FROM accounts');
	}
	return is($total, @{ $self->{names} } * $self->{accounts} * $opening_balance,
		'the total is exact');
}

sub finish ($self)
{
	$self->bank($_)->finish for @{ $self->{names} };
	return;
}

1;
