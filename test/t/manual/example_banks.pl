# examples/banks, and then what its participant does with repeated and reordered requests.

use strict;
use warnings;
use experimental 'signatures';

use HTTP::Tiny;
use IPC::Run qw(start);
use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0);
$node->sql('CREATE DATABASE north; CREATE DATABASE south');
$node->use_database('south')->sql('\i examples/banks/south.sql');

local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'south');
my $output = '';
my $south = start([qw(node examples/banks/south.mjs 0)], \undef, \$output);
END { local $? = 0; $south->kill_kill if $south; }
my $url = '';
wait_until('the bank listens', sub { $south->pump_nb; ($url) = $output =~ /(.*)\n/ });

$node->use_database('north')->sql("\\set url $url\n\\i examples/banks/north.sql");
is( $node->sql(
		q{SELECT key, state, step FROM saga_outbox.sagas
		  LEFT JOIN saga_outbox.saga_log ON saga_id = id AND outcome = 'refused' ORDER BY key}),
	"rent|completed|\ntypo|compensated|credit\nyacht|compensated|debit",
	'one transfer arrives, and each bank refuses one');
is($node->sql('TABLE accounts'), 'ada|70', 'North has paid for that one');
my ($rent, $receipt) = split /\|/,
  $node->sql(
	q{SELECT id, results #>> '{credit,receipt}' FROM saga_outbox.sagas WHERE key = 'rent'});

$node->use_database('south');
is($node->sql('TABLE accounts'), 'bob|40', 'and South has received it');

# Returns the status, the body and the balance afterwards.
sub post ($path, $saga, $op)
{
	my $step = qq({"saga_id": "$saga", "step": "credit", "op": "$op",
		"input": {"to": "bob", "amount": 30}});
	my $answer = HTTP::Tiny->new(no_proxy => '127.0.0.1')->post("$url/$path", { content => $step });
	return "$answer->{status} $answer->{content} " . $node->sql('SELECT balance FROM accounts');
}

is( post('credit', $rent, 'action'),
	qq(200 {"receipt":"$receipt"} 40),
	'a repeated credit gets the same receipt and no money');
is(post('take-back', 'late', 'compensation'), '200 null 40', 'nothing is taken before a credit');
is(post('credit', 'late', 'action'), '200 null 40', 'and that credit is then ignored');
like(post('take-back', $rent, 'compensation'), qr/^200 .* 10$/, "a credit is taken back once ($_)")
  for 1 .. 2;

$node->finish;
done_testing();
