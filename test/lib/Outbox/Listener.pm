# A session that listens on a channel and collects the notifications, decoded from JSON.
package Outbox::Listener;

use strict;
use warnings;
use experimental 'signatures';

use JSON::PP;
use Outbox::Wait;

sub new ($class, $node, $channel)
{
	my $session = $node->session;
	$session->query_safe("LISTEN $channel");
	return bless { session => $session, received => [] }, $class;
}

# Waits for $count more notifications, and returns all that have come since the last call.
sub take ($self, $count)
{
	wait_until(
		"$count notifications arrive",
		sub {
			# psql shows notifications only after a query.
			my $output = $self->{session}->query_safe('SELECT 1');
			push @{ $self->{received} },
			  map { decode_json($_) } $output =~ /with payload "(.*)" received from/g;
			return @{ $self->{received} } >= $count;
		});
	return splice @{ $self->{received} };
}

sub quit ($self) { return $self->{session}->quit; }

1;
