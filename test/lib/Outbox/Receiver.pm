# Drives receiver.js, which describes the rules and commands. By convention the sink "billing"
# posts to the path "/billing", so these methods take the sink's name.
package Outbox::Receiver;

use strict;
use warnings;
use experimental 'signatures';

use File::Basename qw(basename dirname);
use IPC::Open3;
use JSON::PP;
use Outbox::Wait;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;

my $json = JSON::PP->new->utf8->allow_nonref;

# With tls => 'IP:127.0.0.1' it serves HTTPS under a new self-signed certificate for that name.
sub new ($class, %options)
{
	my $self = bless { port => PostgreSQL::Test::Cluster::get_free_port() }, $class;
	my @tls = $options{tls} ? $self->_make_certificate($options{tls}) : ();
	my $path = "$PostgreSQL::Test::Utils::log_path/" . basename($0, '.pl') . '_receiver.log';

	open my $log, '>>', $path or die "could not open $path: $!";
	open3(
		$self->{in}, $self->{out}, '>&' . fileno $log,
		'node', dirname(__FILE__) . '/../receiver.js',
		$self->{port}, @tls);
	close $log;
	$self->_reply;
	return $self;
}

sub _make_certificate ($self, $name)
{
	my $dir = PostgreSQL::Test::Utils::tempdir_short();
	$self->{certificate} = "$dir/certificate.pem";
	system_or_bail(
		qw(openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1),
		-subj => "/CN=receiver $self->{port}",
		-addext => "subjectAltName=$name",
		-out => $self->{certificate},
		-keyout => "$dir/key.pem");
	return ($self->{certificate}, "$dir/key.pem");
}

sub _reply ($self)
{
	return $json->decode(readline($self->{out}) // die 'the receiver has exited');
}

sub command ($self, @command)
{
	print { $self->{in} } $json->encode(\@command), "\n";
	return $self->_reply;
}

sub certificate ($self) { return $self->{certificate}; }

sub url ($self, $sink)
{
	return ($self->{certificate} ? 'https' : 'http') . "://127.0.0.1:$self->{port}/$sink";
}

# Replaces the rules; with none, everything is accepted.
sub rules ($self, @rules) { return $self->command('rules', @rules); }

# Accepts the requests that hang, and everything from now on.
sub recover ($self)
{
	$self->rules;
	return $self->command('release');
}

sub requests ($self, $sink) { return @{ $self->command('requests', "/$sink") }; }

# $what is requests, accepted (distinct ids), open, peak (most open at once) or peers (connections).
sub count ($self, $sink, $what) { return $self->command('counts', "/$sink")->{$what}; }

# The bodies in the order of their first acceptance, joined by spaces.
sub accepted ($self, $sink)
{
	return join ' ', map { $_->[1] } @{ $self->command('accepted', "/$sink") };
}

# The same in numerical order, for messages that share no key.
sub accepted_set ($self, $sink)
{
	return join ' ', sort { $a <=> $b } split / /, $self->accepted($sink);
}

# Milliseconds between consecutive requests.
sub intervals ($self, $sink)
{
	my @times = map { $_->{at} } $self->requests($sink);
	return map { $times[$_] - $times[$_ - 1] } 1 .. $#times;
}

sub await_count ($self, $sink, $what, $least)
{
	return wait_until("$sink has $least $what", sub { $self->count($sink, $what) >= $least });
}

# A test that the sink's accepted bodies, in any order, come to be these.
sub gets ($self, $sink, $bodies, $name)
{
	return eventually(sub { $self->accepted_set($sink) }, $bodies, $name);
}

1;
