# A standby is silent, and takes over delivery when it is promoted.

use strict;
use warnings;

use Outbox::Test;

my $primary = Outbox::Coordinator->launch(name => 'primary', streaming => 1);
my $receiver = Outbox::Receiver->new;
$primary->http_sink('t', $receiver, timeout => '1h');

$primary->backup('base');
my $node = Outbox::Coordinator->new('standby');
$node->init_from_backup($primary, 'base', has_streaming => 1);
$node->start;

$primary->enqueue('t', 1, key => 'k');
$node->sink_shows('t', 'delivered', 1, 'the views work on a standby');
$node->refuses(q{SELECT outbox_enqueue('t', '-1')}, qr/read-only|recovery/, 'enqueueing does not');

my $saga = $primary->run_steps([sql_step('a'), signal_step('go'), sql_step('z')]);
$primary->await_step($saga, 'go');
$receiver->rules({ fault => 'hang', times => 1 });
$primary->enqueue_range('t', 2, 50, q{'k'});
$receiver->await_count('t', open => 1);
$primary->wait_for_catchup($node);
$primary->stop('immediate');
is($node->sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'saga_outbox'}),
	0, 'no worker runs on the standby');
is($receiver->count('t', 'requests'), 2, 'it has sent nothing');

$node->promote;
$receiver->gets('t', "@{[ 1 .. 50 ]}", 'after promotion the backlog drains with no activation');
$node->enqueue('t', 51, key => 'k');
$node->drain('t');
is($receiver->accepted('t'), "@{[ 1 .. 51 ]}", 'new messages follow, in order');
is($receiver->count('t', 'requests'), 52, 'only the message in flight was repeated');
$node->call('saga_signal', $saga, 'go');
is($node->saga_wait($saga) . ' ' . $node->effects($saga), 'completed a z', 'a saga goes on');

$node->finish;
done_testing();
