# The examples in the manual's pages on sagas, their patterns and participants work as they are
# written. Each page has a database of its own.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Remote;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $remote = Outbox::Remote->launch;
my $receiver = Outbox::Receiver->new;
my %here = (
	(map { ("https://$_.example" => $receiver->url($_)) } qw(bank payments shop stock)),
	(map { ("host=$_.example" => 'host=127.0.0.1 port=' . $remote->port) } qw(warehouse north south)),
	'"password": "..."' => '"password": "hunter2"');

# Moves to a new database that has nothing but the extension, and returns the page's SQL.
sub open_page ($page)
{
	my $database = $page =~ tr/-/_/r;
	$node->sql("CREATE DATABASE $database");
	$node->use_database($database)->sql('CREATE EXTENSION saga_outbox');
	return manual_blocks($page, 'sql', %here);
}

# A comment after a statement shows what that statement returns.
sub runs_as_shown ($sql, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @shown = $sql =~ /;  -- (.*)/g or die "the example shows no result: $sql";
	my $output = $node->sql($sql =~ s/;  -- .*/;\n\\echo shown/gr);
	return is_deeply([ $output =~ /^(.*)\nshown$/mg ], \@shown, $name);
}

sub last_body ($path)
{
	$receiver->await_count($path, 'requests', 1);
	return decode_json(($receiver->requests($path))[-1]{body});
}

subtest 'sagas.md' => sub {
	my ($define, $start, $reply) = open_page('sagas');
	$node->sql($define);
	runs_as_shown($start, 'an order is placed');
	is_deeply(
		{ %{ last_body('payments/charge') }, saga_id => '...', idempotency_key => '...' },
		decode_json(join '', manual_blocks('sagas', 'json')),
		'a step gets what is shown');

	$receiver->rules({ path => '/payments/charge', status => 402 });
	is($node->saga_wait($node->start_saga('place_order', order_id => 42)), 'compensated', 'a charge is refused');
	is($node->sql('SELECT status FROM orders'), 'cancelled', 'and the stock released');

	$node->sink('workers', 'pull');
	my $id = $node->run_steps([ { name => 'charge', action => { publish => 'workers', await_reply => \1 } } ]);
	eventually(
		sub { $node->sql($reply); $node->saga($id, 'results') },
		'{"charge": {"charge_id": 7}}',
		'a worker replies');
};

subtest 'tcc.md' => sub {
	my ($functions, $define, $pay) = open_page('tcc');
	$node->sql("$functions $define");
	runs_as_shown($pay, 'a payment is approved');

	my $id = $node->start_saga('pay', account => 7, amount => 30);
	$node->becomes('SELECT balance, frozen FROM accounts', '70|30', 'the next one freezes its money');
	$node->call('saga_cancel', $id);
	$node->saga_wait($id);
	is($node->sql('SELECT balance, frozen FROM accounts'), '70|0', 'and a cancel releases it');

	$node->http_sink('bank', $receiver, topics => '{}');
	$node->saga_wait($node->run_steps([ map { decode_json($_) } manual_blocks('tcc', 'json') ]));
	is(join(' ', map { last_body("bank/$_")->{op} } qw(freeze take)), 'action confirm', 'a service is called');
};

my ($stock) = manual_blocks('undo', 'sql', %here);

subtest 'undo.md' => sub {
	my (undef, $local, $sell, $role, $other, $service, $serve, $gift) = open_page('undo');
	$node->add_admin('owner');
	$node->sql("GRANT CREATE ON SCHEMA public TO owner; SET ROLE owner; $stock $local");
	runs_as_shown("SET ROLE owner; $sell", 'in this database, with no superuser');

	my $warehouse_sells = sub ($name) {
		$remote->sql('UPDATE stock SET count = 5');
		my $shown = $remote->connstr('warehouse');
		my $coordinator = $node->connstr($node->database);
		runs_as_shown(
			$sell =~ s/^SELECT count.*/\\connect "$shown"\n$&\n\\connect "$coordinator"/mgr, $name);
		is($remote->held, 0, 'and no row stays locked');
	};
	$remote->sql('CREATE DATABASE warehouse');
	$remote->use_database('warehouse')->sql("CREATE EXTENSION saga_outbox; $stock $role");
	$node->sql($other);
	$warehouse_sells->('in another database');

	$remote->sql(
		"$serve CREATE FUNCTION serve_twice(jsonb) RETURNS int LANGUAGE sql
			AS 'SELECT serve_take(\$1); SELECT serve_take(\$1); SELECT 200'");
	$receiver->command('database', $remote->connstr('warehouse') . ' user=seller');
	$receiver->rules({ path => '/stock/take', call => 'serve_twice' });
	$node->sql($service);
	$warehouse_sells->('behind a service that gets each request twice');

	my $sell_with = sub ($total) {
		my $id = $node->start_saga('sell', item => 'lamp', total => $total);
		return join ' ', $node->saga_wait($id), $node->sql('SELECT count FROM stock');
	};
	$node->sql($gift);
	is($sell_with->(500), 'compensated 4', 'a later step writes the locked row, and is undone');
	is($sell_with->(50), 'completed 2', 'or kept');
	$node->sql(
		$gift =~ s/CREATE/CREATE OR REPLACE/r =~ s/"gift",/$& "after": [], "max_attempts": 2,/r);
	is($sell_with->(50), 'compensated 2', 'a parallel step is locked out');
};

subtest 'two-phase.md' => sub {
	my ($accounts, $define, $transfer) = open_page('two-phase');
	for my $side (qw(north south))
	{
		$remote->sql("CREATE DATABASE $side OWNER shop");
		$remote->use_database($side)->sql("SET ROLE shop; $accounts");
	}
	$node->sql($define);
	runs_as_shown($transfer, 'one transfer commits, and one is rolled back');
	is(join(' ', map { $remote->use_database($_)->sql('SELECT balance FROM accounts') } qw(north south)),
		'70 130', 'in both databases');
};

subtest 'driven-transactions.md' => sub {
	my ($branch, $undo) = open_page('driven-transactions');
	runs_as_shown($branch, 'a transaction commits');
	is_deeply(
		[ @{ last_body('bank/take') }{qw(saga_id step input)} ],
		[
			$node->sql(q{SELECT id FROM saga_outbox.sagas WHERE name = 'transaction'}),
			'01', { account => 7, amount => 30 } ],
		'and its branch is confirmed');
	runs_as_shown("$stock $undo", 'a write is undone');
};

subtest 'half-messages.md' => sub {
	my ($send, $list) = open_page('half-messages');
	my ($prepare) = $send =~ /^(SELECT outbox_prepare.*)\) AS id/m;
	my $sent = q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 'order.paid'};
	$node->sql($send);
	is($node->sql($sent), 1, 'a message is committed');

	$receiver->rules({ path => '/shop/was-paid', text => manual_blocks('half-messages', 'json') });
	$node->sql("$prepare, check_after => '1ms')");
	$node->becomes($sent, 2, 'a check-back commits another');
	is_deeply(last_body('shop/was-paid')->{input}{payload}, { order_id => 42 }, 'which it was shown');

	my $id = $node->sql("$prepare, check_after => '1h')");
	like($node->sql($list), qr/\A$id\|order\.paid\|.*\z/, 'only the undecided one is listed');
};

subtest 'dtm.md' => sub {
	$node->sql(open_page('dtm'));
	my $id = $node->sql('SELECT id FROM saga_outbox.sagas');
	my ($shown) = manual_blocks('dtm', 'text', '<id>' => $id);
	my ($path, $body) = $shown =~ /\APOST (\S+)\n\n(.*)/;
	is($node->saga_wait($id), 'completed', 'the saga completes');
	is_deeply([ map { $_->{body} } $receiver->requests("bank$path") ], [$body], 'with the request that is shown');
};

subtest 'participants.md' => sub {
	$node->sql(
		join '', 'CREATE TABLE customers AS SELECT 1 AS id, 0 AS points;',
		'CREATE TABLE accounts AS SELECT 7 AS id, 100 AS balance;', open_page('participants'));
	$node->call('grant_points', 'first', { customer => 1 }) for 1, 2;
	is($node->sql('SELECT points FROM customers'), 10, 'a repeated message counts once');

	my %step = (saga_id => 'a', step => 'charge', op => 'action', input => { account => 7, total => 30 });
	is($node->call('charge', \%step), '{"balance": 70}', "attempt $_ of a step gets the first result") for 1, 2;
};

$_->finish for $node, $remote;
done_testing();
