# A copy of the data directory starts held in every database, and the directory itself never does.

use strict;
use warnings;

use Outbox::Test;

my $original = Outbox::Coordinator->launch(name => 'original', streaming => 1);
my $receiver = Outbox::Receiver->new;
my $state = 'SELECT state FROM saga_outbox.sinks';

$original->add_database('blank');
$original->add_database('other');
$original->http_sink('other', $receiver);
$original->use_database('postgres')->http_sink('t', $receiver);
$original->enqueue('t', 1, deliver_at => \q{now() + '1 day'});
$original->define('s', [sql_step('a')]);
$original->backup('base');

my $staging = Outbox::Coordinator->new('staging');
$staging->init_from_backup($original, 'base');
$staging->start;
$staging->sql('UPDATE saga_outbox.scheduled SET deliver_at = now()');
$staging->enqueue('t', 2);
my $saga = $staging->start_saga('s');
$staging->sync;
is($staging->sql($state), 'held', 'a base backup that is started is held');
$staging->health_reports('held', 'copy of the data directory.*outbox_activate', 'health says why');
is($staging->use_database('other')->sql($state), 'held', 'so is its other database');

$staging->use_database('blank')->http_sink('blank', $receiver);
$staging->enqueue('blank', 1);
$receiver->gets('blank', '1', 'but not one that had no sink and no saga');

$staging->use_database('postgres')->crash;
$staging->sync;
is($staging->sql($state), 'held', 'the hold outlasts a crash');
is($receiver->count('t', 'requests') . $staging->effects($saga), '0', 'nothing is sent and no step runs');
$staging->sql('SELECT outbox_activate()');
$staging->drain('t');
is($receiver->accepted_set('t') . ' ' . $staging->saga_wait($saga), '1 2 completed', 'until it is activated');
$staging->restart;
is($staging->sql($state), 'active', 'which lasts too');
is($staging->use_database('other')->sql($state), 'held', 'and is for one database');
$staging->finish;

# Without preloading, nothing of ours runs at the first start.
my $lazy = Outbox::Coordinator->new('lazy');
$lazy->init_from_backup($original, 'base');
$lazy->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$lazy->start;
$lazy->restart;
$lazy->use_database('other')->enqueue('other', 1);
$lazy->sync;
is($lazy->sql($state) . $receiver->count('other', 'requests'), 'held0', 'a copy is held without preloading');
$lazy->finish;

# The dispatcher cannot look at the new database first, since the same transaction starts it.
for my $first (
	"SELECT outbox_create_sink('fresh', 'sql', '{\"function\": \"handle\"}')",
	"SELECT saga_define('fresh', '[{\"name\": \"a\", \"action\": {\"sql\": \"act\"}}]')",
	"SELECT saga_begin(timeout => '1h')")
{
	$original->use_database('postgres')->sql('DROP DATABASE IF EXISTS fresh; CREATE DATABASE fresh TEMPLATE blank');
	$original->use_database('fresh')->sql("BEGIN; LOCK saga_outbox.holds; $first; COMMIT");
	$original->sync;
	is($original->sql(q{SELECT detail FROM saga_outbox.health WHERE check_name = 'held'}),
		'not held', 'a copy of an empty template is not held after ' . ($first =~ /(\w+)\(/)[0]);
}
$original->use_database('postgres')->sql('CREATE DATABASE busy TEMPLATE fresh');
$original->use_database('busy')->health_reports('held', 'template', 'a template with an open saga is');
$original->use_database('postgres')->stop;

my $data = $original->data_dir;
rename $data, "$data.moved" or die $!;
symlink "$data.moved", $data or die $!;
chmod 0640, "$data/global/pg_control" or die $!;
$original->start;
is($original->sql($state), 'active', 'a directory that has a new path and new permissions is not held');
$original->stop;

# A snapshot of the volume that was taken for a backup has the same files, and a label.
$original->start;
my $session = $original->session;
$session->query_safe(q{SET client_min_messages = error; SELECT pg_backup_start('snapshot', true)});
my $label = $session->query_safe('SELECT labelfile FROM pg_backup_stop(false)');
$session->quit;
$original->stop('immediate');
PostgreSQL::Test::Utils::append_to_file("$data/backup_label", "$label\n");
$original->start;
is($original->sql($state), 'held', 'a backup that is restored in place is held');
$original->sql('SELECT outbox_activate()');
$original->stop;

SKIP:
{
	my ($born) = PostgreSQL::Test::Utils::run_command(['stat', '--format=%W', "$data/global/pg_control"]);
	skip 'this file system does not record when a file was made', 2 unless $born;
	unlink $data or die $!;
	PostgreSQL::Test::Utils::system_or_bail('cp', '--archive', "$data.moved", $data);
	$original->start;
	is($original->sql($state), 'held', 'a plain copy of the stopped directory is held');
	$original->sql('SELECT outbox_activate()');
	$original->stop;

	# A restore into an emptied directory often gets the numbers of the files that were deleted.
	my $control = "$data/global/pg_control";
	my ($number, $contents) = ((stat $control)[1], slurp_file($control));
	unlink $control or die $!;
	for my $try (map { "$control.$_" } 1 .. 5000)
	{
		PostgreSQL::Test::Utils::append_to_file($try, '');
		last if (stat $try)[1] == $number && rename $try, $control;
	}
	skip 'this file system did not reuse the number of a file', 1 unless -e $control;
	unlink glob "$control.*";
	PostgreSQL::Test::Utils::append_to_file($control, $contents);
	$original->start;
	is($original->sql($state), 'held', 'also if its files have the old numbers');
	$original->stop;
}

done_testing();
