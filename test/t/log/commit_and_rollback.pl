# A message is delivered if and only if its transaction commits, whatever others are doing.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver);

$node->sql(
	q{
	BEGIN; SELECT outbox_enqueue('t', '-1'); ROLLBACK;
	BEGIN;
	SELECT outbox_enqueue('t', '1');
	SAVEPOINT undone; SELECT outbox_enqueue('t', '-2');
	SAVEPOINT nested; SELECT outbox_enqueue('t', '-3'); RELEASE nested;
	ROLLBACK TO undone;
	SAVEPOINT kept; SELECT outbox_enqueue('t', '2'); RELEASE kept;
	COMMIT;
	DO $$ BEGIN
		PERFORM outbox_enqueue('t', '-4');
		PERFORM 1 / 0;
	EXCEPTION WHEN division_by_zero THEN
		PERFORM outbox_enqueue('t', '3');
	END $$;
	SET synchronous_commit = off;
	SELECT outbox_enqueue('t', '4');});
$node->drain('t');
is($receiver->accepted_set('t'), '1 2 3 4', 'rollbacks and undone savepoints deliver nothing');

# A session remembers that it has locked the log, its two indexes and its sequence.
my $enqueue = q{DO $$ BEGIN PERFORM outbox_enqueue('unheard', '0') FROM generate_series(1, 3); END $$};
my $locks = q{SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'};
is( $node->sql(
		"BEGIN; SAVEPOINT undone; $enqueue; $locks; ROLLBACK TO undone; $locks; $enqueue; $locks; COMMIT;
		 BEGIN; $enqueue; $locks; COMMIT"),
	"4\n0\n4\n4",
	'locks that have ended are taken again');

$node->http_sink('overlap', $receiver);
my $slow = $node->session;
$slow->query_safe(q{BEGIN; SELECT outbox_enqueue('overlap', '1')});
$node->enqueue('overlap', 2);
$node->drain('overlap');
is($receiver->accepted('overlap'), '2', 'a later commit does not wait for an open transaction');
$slow->query_safe('COMMIT');
$receiver->gets('overlap', '1 2', 'the open transaction is delivered when it commits');
$slow->quit;

$node->http_sink('prepared', $receiver);
$node->sql(qq{BEGIN; SELECT outbox_enqueue('prepared', '$_'); PREPARE TRANSACTION 'p$_'})
  for 1 .. 3;
$node->enqueue('prepared', 4);
$node->drain('prepared');
is($receiver->accepted('prepared'), '4', 'prepared transactions are neither sent nor waited for');
$node->sql(q{ROLLBACK PREPARED 'p1'; COMMIT PREPARED 'p2'});
$receiver->gets('prepared', '2 4', 'COMMIT PREPARED delivers, with no later enqueue to help');

$node->restart;
$node->sql(q{COMMIT PREPARED 'p3'});
$receiver->gets('prepared', '2 3 4', 'a prepared message survives a restart');
is($receiver->count('t', 'requests'), 4, 'nothing is sent twice, even across a clean restart');

$node->finish;
done_testing();
