# The library without the extension, and the extension dropped under a running dispatcher.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0);
my $receiver = Outbox::Receiver->new;
my $running =
  q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'saga_outbox dispatcher'};

$node->await_worker('launcher');
$node->becomes($running, 0, 'a database without the extension keeps no dispatcher');
$node->sql('BEGIN; CREATE EXTENSION saga_outbox; ROLLBACK');

$node->sql('CREATE EXTENSION saga_outbox');
$node->http_sink('t', $receiver, timeout => '1h');
$receiver->rules({ fault => 'hang' });
$node->enqueue_range('t', 1, 3, q{'k'});
$receiver->await_count('t', open => 1);

my $session = $node->session;
$session->query_safe('BEGIN; DROP EXTENSION saga_outbox');
$receiver->recover;
$session->query_safe('ROLLBACK');
$node->drain('t');
is($receiver->accepted('t'), '1 2 3', 'delivery goes on after a drop that is rolled back');

$receiver->rules({ fault => 'hang' });
$session->query_safe(q{SELECT outbox_enqueue('t', '-1')});
$receiver->await_count('t', open => 1);
$node->sql('DROP EXTENSION saga_outbox');
$node->becomes($running, 0, 'the dispatcher leaves when the extension is dropped mid-send');
$receiver->rules;

$node->sql('CREATE EXTENSION saga_outbox');
$node->http_sink('t', $receiver);
$session->query_safe(q{SELECT outbox_enqueue('t', '4')});
$receiver->gets('t', '1 2 3 4', 'a session that knew the old extension uses the new one');

my $url = $receiver->url('swapped');
$session->query_safe(
	qq{BEGIN;
	DROP EXTENSION saga_outbox;
	CREATE EXTENSION saga_outbox;
	SELECT outbox_create_sink('t', 'http', '{"url": "$url"}');
	SELECT outbox_enqueue('t', '5');
	COMMIT});
$receiver->gets('swapped', '5', 'the extension can be replaced within one transaction');
$session->quit;

my @errors = slurp_file($node->logfile) =~ /^.*(?:ERROR|WARNING):.*/mg;
cmp_ok(scalar @errors, '<=', 3, 'at most one complaint is logged for each drop')
  or diag explain \@errors;

$node->finish;
done_testing();
