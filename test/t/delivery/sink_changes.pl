# Altering, pausing and dropping sinks, and holding the database, while delivery runs.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver, headers => { 'x-kept' => 'yes' });

$node->sql(q{SELECT outbox_pause('t')});
$node->enqueue('t', 1);
is($node->outbox_wait('t', '300ms'), 'f', 'a paused sink does not drain');
$node->restart;
$node->sink_shows('t', 'state, pending, oldest_pending_at < now()',
	'paused|1|t', 'even after a restart');
is($receiver->count('t', 'requests'), 0, 'nothing is sent');

$node->enqueue('new', -1);
$node->sql(q{SELECT outbox_alter_sink('t', topics => '{new}')});
$node->enqueue('t', -2);
$node->enqueue('new', 2);
$node->sql(q{SELECT outbox_resume('t')});
$node->drain('t');
is($receiver->accepted_set('t'),
	'1 2', 'new topics apply to new messages; the backlog keeps the old');

$receiver->rules({ path => '/t', status => 404 });
my $id = $node->enqueue('new', 3);
$node->delivery_shows($id, 'status', 'retrying', 'a wrong URL fails');
$node->alter_sink('t', url => $receiver->url('fixed'));
$receiver->gets('fixed', '3', 'the retry goes to the corrected one');
is(($receiver->requests('fixed'))[0]{headers}{'x-kept'}, 'yes', 'options merge');

$node->sql(q{BEGIN; SELECT outbox_pause('t'), outbox_drop_sink('t', true); ROLLBACK});
$node->enqueue('new', 4);
$receiver->gets('fixed', '3 4', 'changes that are rolled back have no effect');

$node->sql('SELECT outbox_hold()');
$node->enqueue('new', 5);
$node->sink_shows('t', 'state', 'held', 'outbox_hold holds the sinks');
$node->health_reports('held', 'outbox_activate', 'health says how to go on');
is($node->outbox_wait('t', '300ms'), 'f', 'a held sink does not drain');
is($receiver->accepted_set('fixed'), '3 4', 'nothing is sent');
$node->sql('SELECT outbox_activate()');
$receiver->gets('fixed', '3 4 5', 'until outbox_activate');

$node->drain('t');
$node->sql(q{SELECT outbox_drop_sink('t')});
is($node->sql('SELECT count(*) FROM saga_outbox.sinks'),
	0, 'a drained sink is dropped without force');

$node->http_sink('busy', $receiver, timeout => '1h');
$receiver->rules({ body => 1, status => 400 }, { fault => 'hang' });
$id = $node->enqueue('busy', 1);
$node->enqueue('busy', 2);
$node->delivery_shows($id, 'status', 'retrying', 'one message is parked and one in flight');
$node->refuses(q{SELECT outbox_drop_sink('busy')}, qr/force/, 'undelivered messages need force');
$node->sql(q{SELECT outbox_drop_sink('busy', force => true)});
eventually(sub { $receiver->count('busy', 'open') }, 0, 'which abandons the request');
$node->becomes('SELECT count(*) FROM saga_outbox.parked', 0, 'and the parked rows');

$receiver->rules;
$node->http_sink('busy', $receiver);
$node->enqueue('busy', 3);
$node->drain('busy');
is($receiver->accepted('busy'), '3', 'a new sink of that name inherits nothing');

$node->refuses(
	q{BEGIN; SELECT outbox_enqueue('busy', '4'); SELECT outbox_wait('busy')},
	qr/commit/i,
	'outbox_wait does not wait for its own transaction');
$node->refuses("SELECT outbox_$_('missing')", qr/"missing"/, "outbox_$_ names an unknown sink")
  for qw(pause resume retry_now wait drop_sink);

$node->finish;
done_testing();
