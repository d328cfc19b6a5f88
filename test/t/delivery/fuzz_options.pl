# Mutated options of every kind of sink are refused clearly, or accepted and can be read again.

use strict;
use warnings;

use Outbox::Fuzz;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
start_fuzzing($node);

my $host = '127.0.0.1:1';
my $secret = 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw';
my %common = (
	max_attempts => 3,
	backoff => '20ms',
	concurrency => 8,
	rate_limit => 0.5,
	on_dead_letter => 'skip',
	match_headers => { region => ['eu', 1] });
my @brokers = (
	{ url => "$host, $host", username => 'u', password => 'p', format => 'envelope' },
	{ brokers => [$host, '[::1]:1'], tls => JSON::PP::true });
my %samples = (
	http => [
		{ url => "http://u:p\@$host/a?b=c", secret => [$secret, $secret], verify => '/seen/{id}' },
		{ url => "https://$host", headers => { 'X-A' => 'b' }, format => 'batch', batch_size => 5 },
		{ url => "http://$host", proxy => "http://$host", bearer_token => 't', source => '/s', %common },
		{ url => "http://$host", oauth2 => { token_url => "http://$host/t", client_id => 'i', client_secret => 's' } }],
	notify => [{ channel => 'c', payload => JSON::PP::false }, { channel => 'c', %common }],
	pull => [{ channel => 'c' }, \%common],
	sql => [{ function => 'public."handle"', timeout => '1 min' }, { function => 'handle', %common }],
	postgres => [
		{ conninfo => q{host=127.0.0.1,::1 port=1,2 dbname='a b'}, function => 's."F"', receipts => 'r' },
		{ conninfo => "postgresql://u:p\@$host/d?sslmode=disable", batch_size => 2, %common }],
	map { $_ => \@brokers } qw(amqp kafka mqtt nats redis));

for my $kind (sort keys %samples)
{
  SKIP:
	{
		skip "the module for $kind is not built", 1
		  if $samples{$kind} == \@brokers
		  && !-e $node->config_data('--pkglibdir') . "/saga_outbox_$kind.so";

		my @options = generate(400, sub { mutate_json(@{ $samples{$kind} }) });
		my $create = "outbox_create_sink('s', '$kind', \$1::jsonb)";
		my @outcomes = attempts($node, "SELECT $create", map { to_text($_) } @options);
		is_mixed(\@outcomes, $kind);

		my @accepted = grep { $outcomes[$_]{state} eq 'ok' } 0 .. $#options;
		my @again = attempts(
			$node,
			"SELECT outbox_alter_sink('s', '{}'), outbox_alter_sink('s', \$1::jsonb) FROM $create",
			map { to_text(respelled($options[$_])) } @accepted);
		agrees(\@again, sub { $_->{state} eq 'ok' }, 'what is accepted is so in any spelling, and once stored');
	}
}

sub respelled
{
	my ($options) = @_;
	return { map { (' ' . tr/a-z_/A-Z-/r => $options->{$_}) } keys %$options };
}

$node->finish;
done_testing();
