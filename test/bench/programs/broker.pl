#!/usr/bin/env perl
# Runs one of the brokers that the tests use, until its input ends or it is signalled.
#
# Usage: broker.pl CLASS      such as Redis. It prints the port, the password and the process id, as JSON.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/../../lib",
  glob '/usr/{lib/postgresql/,pgsql-}*/lib/pgxs/src/test/perl';

use JSON::PP;
use Module::Load;

my $answers;

# PostgreSQL's test modules send the standard output to a log, under these directories.
BEGIN
{
	open $answers, '>&', \*STDOUT or die "could not copy the output: $!";    ## no critic (RequireBriefOpen)
	@ENV{qw(TESTDIR TESTDATADIR TESTLOGDIR)} = ($ENV{TMPDIR}) x 3;    ## no critic (RequireLocalizedPunctuationVars)
}
use Outbox::Broker;

# Exiting in good order stops the broker.
local $SIG{TERM} = sub { exit };

my $class = "Outbox::Broker::$ARGV[0]";
load $class;
my $broker = $class->new;

# The proxy in front of Kafka's mock, which adds logins, would be the limit.
my $port = $broker->{mock_port} // $broker->{port};
print {$answers} encode_json({ port => 0 + $port, password => $broker->password, pid => $broker->{pid} }), "\n";
close $answers;
1 while readline STDIN;
