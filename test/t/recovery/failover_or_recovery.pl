# A restore from the archive and a promotion both begin a timeline. Only the first is held.

use strict;
use warnings;

use Outbox::Test;

my $first = Outbox::Node->launch(name => 'first', streaming => 1, conf => ['wal_keep_size = 256MB']);
my $receiver = Outbox::Receiver->new;
my $state = 'SELECT state FROM saga_outbox.sinks';

$first->enable_archiving;
$first->restart;
$first->http_sink('t', $receiver);
$first->backup('base');
$first->sql(q{SELECT pg_create_restore_point('point')});
my $segment = $first->sql('SELECT pg_walfile_name(pg_switch_wal())');
$first->becomes("SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver", 't', 'WAL is archived');

# None of these servers preloads the library, so each is judged at its first use, by what is left.
sub restore
{
	my ($name, $conf, %how) = @_;
	my $node = Outbox::Node->new($name);
	$node->init_from_backup($first, 'base', %how);
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = ''\narchive_mode = off\nwal_keep_size = 0\n$conf");
	$node->start;
	$node->promote if $how{has_streaming};
	wait_until('recovery ends', sub { $node->sql('SELECT pg_is_in_recovery()') eq 'f' });
	return $node;
}

sub recycle_wal
{
	my ($node) = @_;
	return $node->sql(q{SELECT pg_switch_wal(); CHECKPOINT; SELECT pg_switch_wal(); CHECKPOINT});
}

my $node = restore('point', "recovery_target_name = 'point'\nrecovery_target_action = promote",
	has_restoring => 1, standby => 0);
recycle_wal($node);
$node->restart;
$node->health_reports('held', 'recovered from a backup', 'a recovery to a point is held');
$node->finish;

$node = restore('recycled', '', has_restoring => 1, standby => 0);
recycle_wal($node);
$node->enqueue('t', -1);
$node->sync;
is($node->sql($state), 'held', 'so is one to the end of the archive, when that WAL is gone');
$node->restart;
is($node->sql($state), 'held', 'and it stays so');
$node->finish;

$node = restore('restarted', '', has_restoring => 1, standby => 0);
$node->restart;
is($node->sql($state), 'held', 'or after a restart');
$node->finish;

$node = restore('promoted', '', has_streaming => 1);
$node->restart;
is($node->sql($state), 'active', 'a promoted standby is not');
$node->finish;

# A failover, and back again to the old primary once it has been rewound.
my $standby_of = sub {
	my ($primary, $name) = @_;
	my $standby = Outbox::Node->new($name);
	$primary->backup($name, backup_options => ['--write-recovery-conf']);
	$standby->init_from_backup($primary, $name);
	$standby->append_conf('postgresql.conf', 'archive_mode = off');
	$standby->start;
	return $standby;
};
my $second = $standby_of->($first, 'second');
is($second->sql($state), 'active', 'a standby does not show as held');
$second->promote;
$first->sql('CREATE TABLE diverged ()');
$first->stop;
$second->enqueue('t', 1);
$receiver->gets('t', '1', 'a standby from pg_basebackup -R delivers once it is promoted');
$second->drain('t');
$second->sql('CHECKPOINT');

$first->command_ok(
	[
		'pg_rewind', '--no-sync', '--write-recovery-conf', '--target-pgdata=' . $first->data_dir,
		'--source-server=' . $second->connstr('postgres')],
	'pg_rewind');
$first->append_conf('postgresql.conf', 'port = ' . $first->port);
$first->start;
$second->finish;
$first->promote;
$first->enqueue('t', 2);
$receiver->gets('t', '1 2', 'so does a rewound one');
$first->crash;
is($first->sql($state), 'active', 'also after a crash');

$first->backup('later');
$node = Outbox::Node->new('staging');
$node->init_from_backup($first, 'later');
$node->start;
is($node->sql($state), 'held', 'a copy that is made after failovers is held');

$_->finish for $node, $first;
done_testing();
