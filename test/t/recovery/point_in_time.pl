# Point-in-time recovery brings back the outbox as it was, and the work that was pending then.

use strict;
use warnings;

use Outbox::Test;

my $old = Outbox::Coordinator->launch(name => 'old', streaming => 1);
my $receiver = Outbox::Receiver->new;
$old->enable_archiving;
$old->restart;
$old->http_sink('t', $receiver, timeout => '1h');
$old->sql_sink('here', topics => '{t}');
$old->define('s', [sql_step('a'), signal_step('go'), sql_step('z')]);
$old->backup('base');

# At the restore point: 1 is delivered, 2 in flight, 3 behind it, 4 prepared and -1 uncommitted.
$old->enqueue('t', 1, key => 'k');
$old->sink_shows('t', 'delivered', 1, 'progress is saved');
$receiver->rules({ fault => 'hang', times => 1 });
my @pending = map { $old->enqueue('t', $_, key => 'k') } 2, 3;
$receiver->await_count('t', open => 1);
$old->sql(q{BEGIN; SELECT outbox_enqueue('t', '4'); PREPARE TRANSACTION 'p'});
my $open = $old->session;
$open->query_safe(q{BEGIN; SELECT outbox_enqueue('t', '-1')});
my $saga = $old->start_saga('s');
$old->await_step($saga, 'go');
$old->sql(q{SELECT pg_create_restore_point('before')});

$open->query_safe('COMMIT');
$open->quit;
$receiver->recover;
$old->enqueue_range('t', -50, -2);
$old->call('saga_signal', $saga, 'go');
$old->saga_wait($saga);
$old->drain('t');
my $lost_cursor = $old->sql('SELECT outbox_last_cursor()');
my $segment = $old->sql('SELECT pg_walfile_name(pg_switch_wal())');
$old->becomes("SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver", 't', 'WAL is archived');
$old->finish;
my @before = $receiver->requests('t');
my %seen = map { $_->{id} => 1 } @before;

my $node = Outbox::Coordinator->new('recovered');
$node->init_from_backup($old, 'base', has_restoring => 1, standby => 0);
$node->append_conf('postgresql.conf', "recovery_target_name = 'before'\narchive_mode = off");
$node->start;
$node->becomes('SELECT pg_get_wal_replay_pause_state()', 'paused', 'recovery reaches its target');
is($node->sql(q{SELECT string_agg(payload::text, ' ' ORDER BY payload) FROM saga_outbox.messages}),
	'1 2 3', 'with the messages that were committed then');
is($receiver->count('t', 'requests'), scalar @before, 'and sends nothing while it is paused');

$node->promote;
$node->sync;
is($node->sql(q{SELECT state FROM saga_outbox.sinks WHERE name = 't'}), 'held', 'it is held afterwards');
is($receiver->count('t', 'requests'), scalar @before, 'and still sends nothing');
$node->sql('SELECT outbox_activate()');
$node->drain('t');
my @again = $receiver->requests('t');
splice @again, 0, scalar @before;
is_deeply([map { $_->{id} } @again], \@pending, 'what was pending is sent again, with the same ids');
$node->refuses(
	"SELECT outbox_read('$lost_cursor')",
	qr/restored to an earlier time/,
	'a cursor from the lost future is refused');

$node->sql(q{COMMIT PREPARED 'p'});
$node->enqueue_range('t', 5, 100);
$node->drain($_) for qw(t here);
is(scalar(grep { !$seen{ $_->{id} } } $receiver->requests('t')),
	97, 'new messages do not take the ids of lost ones, though they take their positions');
is($node->sql(q{SELECT string_agg(value::text, ' ' ORDER BY value) FROM handled}),
	"@{[ 1 .. 100 ]}", 'an SQL sink has run each message of the new history once');

is($node->saga($saga, 'state, current_step'), 'running|go', 'a saga is back where it was');
$node->call('saga_signal', $saga, 'go');
is($node->saga_wait($saga) . ' ' . $node->effects($saga), 'completed a z', 'and goes on');

$node->finish;
done_testing();
