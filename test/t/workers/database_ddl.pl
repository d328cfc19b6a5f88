# A dispatcher holds up no DROP, RENAME or copy of a database, even in the middle of a send.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

# Leaves the current database with a request that hangs; the next one will be accepted.
sub hang
{
	my ($sink, $payload) = @_;
	$receiver->rules({ fault => 'hang', times => 1 });
	$node->enqueue($sink, $payload);
	$receiver->await_count($sink, open => 1);
	return $node->use_database('postgres');
}

$node->add_database('shop');
$node->http_sink('t', $receiver, timeout => '1h');

hang('t', 1)->sql('CREATE DATABASE unrelated; DROP DATABASE unrelated');
is($receiver->count('t', 'open'), 1, 'another database is dropped while a sink hangs');

$node->sql('ALTER DATABASE shop RENAME TO store');
$receiver->gets('t', '1', 'a renamed database goes on by itself');

$node->use_database('store')->drain('t');
hang('t', 2)->sql('CREATE DATABASE staging TEMPLATE store');
$receiver->gets('t', '1 2', 'so does one that was copied');

$node->use_database('staging');
$node->sink_shows('t', 'state', 'held', 'the copy is held');
$node->enqueue('t', 3);
is($node->outbox_wait('t', '500ms'), 'f', 'and does not drain');
is($receiver->count('t', 'requests'), 4, 'it sends nothing to the receiver of the original');
$node->alter_sink('t', url => $receiver->url('staging'));
$node->sql('SELECT outbox_activate()');
$receiver->gets('staging', '2 3', 'until it is activated');

$node->use_database('store');
hang('t', 4)->sql('DROP DATABASE store');
eventually(sub { $receiver->count('t', 'open') }, 0, 'DROP DATABASE ends the request');

$node->use_database('staging');
my $session = $node->session;
$node->use_database('postgres')
  ->refuses('DROP DATABASE staging', qr/other users/, 'a DROP DATABASE fails');
$session->query_safe(q{SELECT outbox_enqueue('t', '5')});
$session->quit;
$receiver->gets('staging', '2 3 5', 'and the database goes on');

$node->sql("ALTER DATABASE staging SET $_")
  for 'default_transaction_read_only = on', "default_transaction_isolation = 'serializable'",
  "search_path = ''", "idle_session_timeout = '1h'", "DateStyle = 'SQL, DMY'";
$node->restart;
$node->use_database('staging')
  ->sql(q{BEGIN READ WRITE; SELECT public.outbox_enqueue('t', '6'); COMMIT});
$node->sink_shows('t', 'pending', 0, 'the settings of a database do not stop its bookkeeping');
is($receiver->accepted_set('staging'), '2 3 5 6', 'nor its delivery');

$node->finish;
done_testing();
