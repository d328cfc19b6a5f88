# Waiting for conditions. A wait that times out ends the test file, whose later steps build on it.
package Outbox::Wait;

use strict;
use warnings;
use experimental 'signatures';

use Carp qw(confess);
use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT = qw(wait_until eventually);

sub _poll ($condition)
{
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $pause = 0.01;
	until ($condition->())
	{
		return 0 if time > $deadline;
		sleep $pause;
		$pause *= 1.5 if $pause < 0.1;
	}
	return 1;
}

sub wait_until ($what, $condition)
{
	return _poll($condition) || confess "timed out waiting until $what";
}

# A test that the probe comes to return the expected string.
sub eventually ($probe, $expected, $name)
{
	my $seen;
	_poll(sub { ($seen = $probe->()) eq $expected });
	return is($seen, $expected, $name) || confess 'timed out';
}

1;
