# Restores with --single-transaction: into a new database, over a working one, and one that fails.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(extension => 0);
my $receiver = Outbox::Receiver->new;
$node->add_database('shop');
$node->http_sink('t', $receiver);
$node->call('outbox_pause', 't');
$node->enqueue_range('t', 1, 3, q{'k'});
$node->define('s', [sql_step('a'), signal_step('go'), sql_step('z')]);
my $saga = $node->start_saga('s');
$node->await_step($saga, 'go');

my $script = $node->basedir . '/dump.sql';
$node->command_ok([qw(pg_dump --clean --if-exists), "--file=$script", 'shop'], 'pg_dump');

sub restore
{
	my ($database, @more) = @_;
	$node->use_database($database);
	return $node->run_log(
		[qw(psql -X --single-transaction --set=ON_ERROR_STOP=1), "--file=$script", @more, $database]);
}

# Lets the pending work go on, with messages going to a path of their own.
sub release
{
	my ($path) = @_;
	$node->alter_sink('t', url => $receiver->url($path));
	$node->call('outbox_resume', 't');
	return $node->call('saga_signal', $saga, 'go');
}

sub has_finished
{
	my ($path, $name) = @_;
	$node->drain('t');
	return is(join('|', $receiver->accepted($path), $node->saga_wait($saga), $node->effects($saga)),
		'1 2 3|completed|a z', $name);
}

restore('shop', '--command=SELECT 1 / 0');
release('kept');
has_finished('kept', 'a restore that is rolled back leaves the database working, and not held');

$node->sql('CREATE DATABASE fresh');
for my $database (qw(fresh shop))
{
	restore($database);
	release($database);
	$node->sink_shows('t', 'state, pending', 'held|3', "$database is held after the restore");
	is($node->saga_wait($saga, '300ms'), 'running', 'no saga moves');
	is($receiver->count($database, 'requests'), 0, 'and nothing is sent');
	$node->sql('SELECT outbox_activate()');
	has_finished($database, 'until it is activated');
}

$node->finish;
done_testing();
