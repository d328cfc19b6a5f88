# Drives relay.js, which describes the options and commands.
package Outbox::Relay;

use strict;
use warnings;
use experimental 'signatures';

use File::Basename qw(dirname);
use IPC::Open2;
use JSON::PP;
use Outbox::Wait;
use PostgreSQL::Test::Cluster;

my $json = JSON::PP->new->allow_nonref;

sub new ($class, %options)
{
	my $self = bless { port => $options{port} // PostgreSQL::Test::Cluster::get_free_port() }, $class;
	my %ports = (port => 0 + $self->{port}, target => 0 + $options{target});
	open2(
		$self->{out}, $self->{in}, 'node',
		dirname(__FILE__) . '/../relay.js',
		$json->encode({ %options, %ports }));
	$self->command('up');
	return $self;
}

sub command ($self, @command)
{
	print { $self->{in} } $json->encode(\@command), "\n";
	return $json->decode(readline($self->{out}) // die 'the relay has exited');
}

sub port ($self) { return $self->{port}; }

sub address ($self) { return "127.0.0.1:$self->{port}"; }

# $what is open, stalled, or the address at which connections were accepted.
sub count ($self, $what) { return $self->command('counts')->{$what}; }

sub await_stall ($self)
{
	return wait_until('the relay holds something back', sub { $self->count('stalled') });
}

1;
