# A participant that was written for DTM.

use strict;
use warnings;
use experimental 'signatures';

use HTTP::Tiny;
use IPC::Open2;
use Outbox::Test;

open2(my $from, my $to, qw(node test/lib/dtm_participant.js));
chomp(my $url = <$from>);
my $http = HTTP::Tiny->new(no_proxy => '127.0.0.1');

my $node = Outbox::Coordinator->launch;
my %dtm = (protocol => 'dtm', backoff => '10ms', topics => '{}');
$node->sink('dtm', 'http', %dtm, url => $url);

my $book = { sink => 'dtm', path => '/book' };
my %saga = (action => $book, compensation => $book);

# Waits for the end, and describes it as in "completed 5: saga/01/action".
sub seen ($id, $state = $node->saga_wait($id))
{
	my $seen = decode_json($http->get("$url/state?gid=$id")->{content});
	return "$state $seen->{balance}: @{ $seen->{calls} }";
}

sub answering (@answers)
{
	return seen($node->run_steps([ sql_step('a', %saga) ], amount => 5, answers => \@answers));
}

is( seen($node->run_steps([ map { sql_step($_, %saga) } qw(a b) ], amount => 5)),
	'completed 10: saga/01/action saga/02/action',
	'steps are numbered, and get the input alone');
is(answering(@$_), 'compensated 0: saga/01/action saga/01/compensate', "@{$_->[0]} is compensated")
  for [ [ 409, '' ] ], [ [ 200, '{"dtm_result": "FAILURE"}' ] ], [ [ 500, 'FAILURE' ] ];
is(answering($_), 'completed 5: saga/01/action saga/01/action', "@$_ is tried again")
  for [ 425, '' ], [ 200, '{"dtm_result": "ONGOING"}' ], [ 409, 'ONGOING' ], [ 204, '' ],
  [ 400, '' ], [ 503, '' ];
is( seen(
		$node->run_steps(
			[ sql_step('a', %saga, max_attempts => 1) ],
			amount => 5,
			answers => [ [ 404, '' ] ])),
	'compensated 0: saga/01/action saga/01/compensate',
	'and is of unknown outcome');

my $tcc = sql_step('a', %saga, confirm => $book);
is(seen($node->run_steps([$tcc], amount => 5)), 'completed 5: tcc/01/try tcc/01/confirm', 'TCC');
is( seen($node->run_steps([$tcc], amount => 5, answers => [ [ 409, '' ] ])),
	'compensated 0: tcc/01/try tcc/01/cancel',
	'TCC that is refused');

my $id = $node->sql('SELECT saga_begin()');
$node->call('saga_add_branch', $id, { compensation => $book, %$_ }, { amount => 5 })
  for { confirm => $book }
, { name => 'a&b c' };
$node->call('saga_cancel', $id);
is(seen($id), 'compensated 0: saga/a&b c/compensate tcc/01/cancel', 'branches go by their names');

$node->sink('messages', 'http', %dtm, url => "$url/book", topics => '{t}');
$id = $node->enqueue('t', { amount => 5, answers => [ [ 425, '' ], [ 200, 'FAILURE' ] ] });
$node->drain('messages');
is( seen($id, 'sent'),
	'sent 5: ' . join(' ', ('msg/01/action') x 3),
	'a message is retried until it is taken');

my $check_back = { sink => 'dtm', path => '/prepared' };
$id = $node->sql(
	sprintf q{SELECT outbox_pause('dtm') \gset
	SELECT outbox_prepare(%s)}, $node->literals('t', { amount => 5 }, $check_back, '1s'));
$http->post("$url/local?gid=$id");
$node->call('outbox_resume', 'dtm');
$node->saga_wait($id);
$node->drain('messages');
is(seen($id), 'completed 5: msg/00/msg msg/01/action', 'a check-back finds the work done');
is( seen($node->call('outbox_prepare', 't', { amount => 5 }, $check_back, '0')),
	'compensated 0: msg/00/msg',
	'or not done');

for my $case (
	[ '', 'completed' ],
	[ 'SUCCESS', 'completed' ],
	[ 'FAILURE', 'compensated' ],
	[ 'ONGOING', 'stuck' ],
	[ 'Welcome', 'stuck' ])
{
	my ($answer, $state) = @$case;
	my $says = { sink => 'dtm', path => "/says?answer=$answer", max_attempts => 2 };
	is($node->saga_wait($node->call('outbox_prepare', 'other', 1, $says, '0')),
		$state, "200 with '$answer'");
}
is(answering(), 'completed 5: saga/01/action', 'steps are still posted afterwards');

$node->finish;
done_testing();
