# Transactions that the application drives.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ["wal_writer_delay = '10s'"]);
my $receiver = Outbox::Receiver->new;
$node->load('items.sql');
$node->sql(q{SELECT undo_track('items')});
$node->http_sink('web', $receiver, topics => '{}');

my %local = (confirm => { sql => 'act' }, compensation => { sql => 'act' });
my %remote = (
	confirm => { sink => 'web', path => '/take' },
	compensation => { sink => 'web', path => '/unfreeze' });

sub begin_with (@branches)
{
	my $id = $node->sql(q{SELECT saga_begin(timeout => '1h')});
	$node->call('saga_add_branch', $id, $_) for @branches;
	return $id;
}

my $id = begin_with();
is(join(' ', map { $node->call('saga_add_branch', $id, \%remote, { n => $_ }) } 1, 2),
	'01 02', 'branches are numbered');
is($node->saga($id, 'name, state'), 'transaction|running', 'the transaction is among the sagas');
$node->sql("BEGIN; SELECT saga_cancel('$id'); ROLLBACK");
$node->call('saga_commit', $id) for 1, 2;
is($node->saga_wait($id), 'completed', "a decision is part of the caller's transaction");
is( join(' ',
		sort map { "$_->{step}:$_->{input}{n}" }
		map      { decode_json($_->{body}) } $receiver->requests('web/take')),
	'01:1 02:2',
	'each branch is confirmed once, with its own input');
$node->refuses(
	"SELECT saga_cancel('$id')",
	qr/cannot roll back.*committed/s,
	'it cannot be reversed');

$id = begin_with(\%local, { confirm => { sql => 'act' } }, \%local);
$node->call('saga_cancel', $id) for 1, 2;
is( $node->saga_wait($id) . ' ' . $node->effects($id),
	'compensated -03 -01',
	'compensation goes last first');
$node->refuses("SELECT saga_commit('$id')", qr/cannot commit.*rolled back/s, 'nor can that');
$node->refuses($_, qr/rolled back/, 'a late branch is refused')
  for "SELECT saga_add_branch('$id', '{\"compensation\": \"auto\"}')",
  "SELECT undo_join('$id'), add(1, 1)";

$id = begin_with({ action => { sql => 'act' }, %local });
$node->call('saga_commit', $id);
is( $node->saga_wait($id) . ' ' . $node->effects($id),
	'completed +01',
	"a branch's action is left to the application");
$node->refuses(
	q{SELECT saga_wait(saga_begin(timeout => '1h'), '1s')},
	qr/has not committed/,
	'one that is not committed cannot be waited for');

$node->load('race.sql');
$id = $node->sql(sprintf q{SET synchronous_commit = off; SELECT begin_with_branch('2s', %s)},
	$node->literals(\%remote));
$node->crash;
$node->ends(
	$id,
	qr/^compensated: 01:added deadline .*-01:succeeded$/,
	'a branch outlasts a crash, and times out');
$node->refuses("SELECT saga_commit('$id')", qr/deadline/, 'then it is too late to commit');

for my $case ([ 'saga_cancel', '100 100 100' ], [ 'saga_commit', '90 80 100' ])
{
	my ($decision, $counts) = @$case;
	$id = begin_with();
	$node->sql("BEGIN; SELECT undo_join('$id'); SELECT add(1, -10); COMMIT");
	$node->sql(
		"BEGIN; SELECT saga_add_branch('$id', '{\"compensation\": \"auto\"}'); SELECT add(2, -20); COMMIT"
	);
	$node->refuses("SELECT add($_, 1)", qr/locked/, 'joining locks a row') for 1, 2;
	$node->call($decision, $id);
	$node->saga_wait($id);
	is($node->sql('TABLE item_counts') . ' ' . $node->held, "$counts 0", "until $decision");
}
$id = $node->sql(
	q{BEGIN; SELECT saga_begin() AS id \gset
	SELECT undo_join(:'id'), add(3, -1) \gset
	SELECT saga_cancel(:'id') \gset
	COMMIT; SELECT :'id'});
is( $node->saga_wait($id) . ' ' . $node->sql('TABLE item_counts'),
	'compensated 90 80 100',
	'all in one transaction');

my $session = $node->session;
$id = begin_with();
$session->query_safe("BEGIN; SELECT undo_join('$id'); SELECT add(3, -1)");
my $cancel = $node->session;
$cancel->query_until(qr/sent/, "\\echo sent\nSELECT saga_cancel('$id');\n");
$node->await_blocked(1);
$session->query_safe('COMMIT');
is( $node->saga_wait($id) . ' ' . $node->sql('TABLE item_counts'),
	'compensated 90 80 100',
	'a cancel waits for an open branch');
$_->quit for $session, $cancel;

$node->sql(
	sprintf
	  q{INSERT INTO contests SELECT begin_with_branch(delay, %s), clock_timestamp() + delay FROM delays},
	$node->literals(\%local));
$node->race('saga_commit', 'saga_cancel');
is( $node->sql(
		q{SELECT c.id, state, told, labels FROM contests c JOIN saga_outbox.sagas USING (id),
			LATERAL (SELECT string_agg(DISTINCT function, ' ') FROM wins w WHERE w.id = c.id) w (told),
			LATERAL (SELECT string_agg(label, ' ') FROM effects WHERE saga_id = c.id) e (labels)
		WHERE (state, coalesce(told, 'saga_cancel'), coalesce(labels, ''))
			NOT IN (('completed', 'saga_commit', '+01'), ('compensated', 'saga_cancel', '-01'))}),
	'',
	'commit, cancel and time-out race: each has one outcome, which its callers were told');

$node->sql(
	q{CREATE ROLE app LOGIN; CREATE ROLE other LOGIN; CREATE ROLE no_login;
	SELECT saga_outbox.grant_access(r, 'produce') FROM unnest('{app,other,no_login}'::regrole[]) r});
$node->link_to('self', $node);
$node->refuses('SET ROLE no_login; SELECT saga_begin()', qr/cannot log in/, 'the role needs LOGIN');
$id = $node->sql(q{SET ROLE app; SELECT saga_begin(timeout => '1h')});

sub add_as ($role, $branch)
{
	return "SET ROLE $role; SELECT saga_add_branch(" . $node->literals($id, $branch) . ')';
}

my @closed = (\%remote, { compensation => 'auto', undo_via => 'self' });
$node->refuses(
	add_as('app', $_),
	qr/permission denied to call sink/,
	'a producer cannot name any sink') for @closed;
$node->refuses(
	add_as('other', \%local),
	qr/only role "app"/,
	"or functions for another's transaction");
$node->alter_sink($_, open_to_producers => JSON::PP::true) for qw(web self);
$node->sql(add_as('app', $_)) for @closed, \%local;
$node->sql("SET ROLE app; SELECT saga_commit('$id')");
is($node->saga_wait($id), 'completed', 'but it can name those that are open');
is($node->sql("SELECT who FROM effects WHERE saga_id = '$id'"),
	'app', 'and its functions run as it');

$node->finish;
done_testing();
