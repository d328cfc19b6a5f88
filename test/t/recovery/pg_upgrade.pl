# pg_upgrade is not a copy: no worker runs during it, and pending work goes on after it.
# With UPGRADE_FROM=16 the old server is of that version, and otherwise the same as the new.

use strict;
use warnings;

use File::Basename qw(dirname);
use Outbox::Test;

# Both must agree on checksums, whose default has changed in PostgreSQL 18.
my @checksums = (initdb => ['--data-checksums']);
my ($old_bindir, $bindir) = map { dirname($_ || $ENV{PG_CONFIG}) } @ENV{qw(OLD_PG_CONFIG PG_CONFIG)};
my $old = Outbox::Coordinator->launch(name => 'old', install_path => dirname($old_bindir), @checksums);
my $receiver = Outbox::Receiver->new;

$old->http_sink('t', $receiver, timeout => '1h');
$old->enqueue('t', 1, key => 'k');
$old->drain('t');
$old->http_sink($_, $receiver, timeout => '1h') for qw(bank later);
$old->http_sink('dead', $receiver, max_attempts => 1);
$receiver->rules({ status => 400 });
my $dead = $old->enqueue('dead', 1);
$old->sink_shows('dead', 'dead', 1, 'there is a dead letter');
$receiver->rules({ fault => 'hang', times => 2 });
$old->enqueue_range('t', 2, 50, q{'k'});
$receiver->await_count('t', open => 1);
my $saga = $old->run_steps([sql_step('a'), signal_step('go'), sql_step('z')]);
$old->await_step($saga, 'go');
my $calling = $old->run_steps([sql_step('a'), { name => 'call', action => { sink => 'bank' } }]);
$receiver->await_count('bank', open => 1);
$old->enqueue('later', 1, deliver_at => \q{now() + '1 day'});
$old->sql(
	q{CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY LIST (id);
	  CREATE TABLE one PARTITION OF orders FOR VALUES IN (1);
	  CREATE TABLE two PARTITION OF orders FOR VALUES IN (2);
	  SELECT outbox_capture('orders', 'order'), undo_track('orders');
	  INSERT INTO orders VALUES (1);
	  BEGIN; SELECT undo_join(gen_random_uuid()); INSERT INTO orders VALUES (2); COMMIT});
$old->finish;

my $node = Outbox::Coordinator->launch(name => 'new', extension => 0, @checksums);
$node->stop;

# pg_upgrade writes to the current directory.
$node->command_ok(
	[
		'env',
		'--chdir=' . $node->basedir,
		'pg_upgrade',
		'--no-sync',
		"--old-bindir=$old_bindir",
		'--old-datadir=' . $old->data_dir,
		'--old-port=' . $old->port,
		"--new-bindir=$bindir",
		'--new-datadir=' . $node->data_dir,
		'--new-port=' . $node->port,
		'--socketdir=' . $node->host],
	'pg_upgrade from ' . $old->pg_version . ' to ' . $node->pg_version);
is($receiver->count('t', 'requests'), 2, 'nothing is sent during the upgrade');

$node->start;
$receiver->gets('t', "@{[ 1 .. 50 ]}", 'the backlog drains with no activation');
$node->enqueue('t', 51, key => 'k');
$node->drain('t');
is($receiver->accepted('t'), "@{[ 1 .. 51 ]}", 'new messages follow, in order');
$node->call('saga_signal', $saga, 'go');
is($node->saga_wait($saga) . ' ' . $node->effects($saga), 'completed a z', 'a saga goes on');
is($node->saga_wait($calling) . ' ' . $node->effects($calling), 'completed a', 'as does one with a call in flight');

$node->sink_shows('dead', 'dead', 1, 'the dead letter is still there');
$node->call('outbox_redrive', 'dead', $dead);
$receiver->gets('dead', '1', 'and can be sent again');

$node->sink_shows('later', 'scheduled, delivered', '1|0', 'the delayed message still waits');
$node->sql('UPDATE saga_outbox.scheduled SET deliver_at = now()');
$node->restart;
$receiver->gets('later', '1', 'and is sent once it is due');

$node->refuses('DROP TABLE two', qr/locked by global transaction/, 'a tracked table keeps its locked rows');
is( $node->sql(
		q{TRUNCATE one;
		  SELECT string_agg(payload ->> 'op', ' ' ORDER BY id) FROM saga_outbox.messages WHERE topic = 'order'}),
	'insert insert delete truncate',
	'and capture goes on, with no message from the upgrade');

$node->finish;
done_testing();
