# Builds the real 0.1.0 beside the version under test.
package Outbox::Released;

use strict;
use warnings;
use experimental 'signatures';

use Exporter 'import';
use Fcntl qw(LOCK_EX);
use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(released_library);

sub _build ($directory)
{
	my $scripts = (run_command(['pg_config', '--sharedir']))[0] . '/extension';

	mkdir $directory;
	system_or_bail('tar', '--extract', '--file=test/released.tar', "--directory=$directory");
	system_or_bail('make', '--silent', "--directory=$directory", 'COPT=-O0 -g0',
		'saga_outbox.so', 'saga_outbox--0.1.0.sql');
	copy("$directory/saga_outbox--0.1.0.sql", $scripts) or die "could not install 0.1.0: $!";

	# A name with no directory is looked up in dynamic_library_path.
	append_to_file("$scripts/saga_outbox--0.1.0.control", "module_pathname = 'saga_outbox'\n");
	return append_to_file("$directory/complete", '');
}

# Makes "CREATE EXTENSION saga_outbox VERSION '0.1.0'" possible, and returns the setting under
# which a server loads that version's library.
sub released_library ()
{
	plan skip_all => 'the source of 0.1.0 is taken from git, whose history is missing'
	  unless -e 'test/released.tar';
	my $directory = ($ENV{SANDBOX} or die 'this adds files to the installation') . '/released';

	open my $lock, '>', "$directory.lock" or die "could not open $directory.lock: $!";
	flock $lock, LOCK_EX;
	_build($directory) unless -e "$directory/complete";
	close $lock;
	return "dynamic_library_path = '$directory:\$libdir'";
}

1;
