# A server whose configuration still has a setting of 0.1.0 that is gone starts, delivers and reloads.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(preload => 0, extension => 0);
$node->sql('ALTER DATABASE postgres SET saga_outbox.http_threads = 3');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'saga_outbox'");
$node->append_conf($_, 'saga_outbox.http_threads = 4') for qw(postgresql.conf postgresql.auto.conf);
$node->restart;
like(slurp_file($node->logfile), qr/WARNING: .*"saga_outbox\.http_threads"/, 'the log names the setting');

$node->sql('CREATE EXTENSION saga_outbox');
my $receiver = Outbox::Receiver->new;
$node->http_sink('orders', $receiver);
$node->enqueue('orders', 1);
$receiver->gets('orders', '1', 'messages are delivered');

$node->reconfigure('saga_outbox.max_executors', 3);
$node->becomes('SHOW saga_outbox.max_executors', 3, 'a reload applies the other settings');

$node->finish;
done_testing();
