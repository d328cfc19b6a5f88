# Random headers are refused as the manual says, or reach an HTTP receiver as they were given.

use strict;
use warnings;
use experimental 'signatures';

use Encode qw(encode_utf8);
use List::Util qw(all sum0);
use Outbox::Fuzz;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
start_fuzzing($node);
$node->http_sink('t', $receiver, max_attempts => 1);

my $kept_from_messages = qr/^(webhook-|outbox-|proxy-|(host|expect|te|content-(length|type))$)/i;

sub random_header
{
	my $name = pick(qw(a A X-Trace Host Content-Length Expect TE webhook-id proxy-x Content-Type), 'n' . int rand 9);
	my $value = pick('v', '', ' padded ', "caf\x{e9}: a;b", 'x' x (4060 + rand 60));
	return (
		chance(0.2) ? mutate_text($name) : $name,
		chance(0.2) ? pick(undef, int rand 99, JSON::PP::true, [], {}) : chance(0.3) ? mutate_text($value) : $value);
}

# The headers that are not null, as pairs of bytes.
sub pairs_of
{
	my ($headers) = @_;
	my $text = sub { JSON::PP::is_bool($_[0]) ? 'true' : ref $_[0] ? "\n" : encode_utf8($_[0]) };
	return map { [$_, $text->($headers->{$_})] } grep { defined $headers->{$_} } keys %$headers;
}

sub is_allowed ($headers)
{
	my @pairs = pairs_of($headers);
	return sum0(map { length join '', @$_ } @pairs) <= 8192
	  && all { $_->[0] =~ /\A[\w!#\$%&'*+.^`|~-]+\z/a && $_->[1] !~ /[\x00-\x1f\x7f]/ } @pairs;
}

my @outcomes = attempts(
	$node,
	q{SELECT outbox_enqueue('t', '0', headers => $1::jsonb)},
	generate(1000, sub { to_text({ some(0, 4, \&random_header) }) }));
is_mixed(\@outcomes, 'headers');
agrees(
	\@outcomes,
	sub { $_->{state} =~ (is_allowed(decode_json($_->{input})) ? qr/ok/ : qr/22023|54000/) },
	'just those within the rules are accepted');

my @accepted = ({}, map { decode_json($_->{input}) } grep { $_->{state} eq 'ok' } @outcomes);
$node->sql(
	sprintf q{SELECT count(outbox_enqueue('t', to_jsonb(n - 1), headers => h))
		FROM jsonb_array_elements(%s) WITH ORDINALITY e (h, n)},
	$node->literals(to_text(\@accepted)));
$node->drain('t');

# Beside those of the message, a request has the headers of one that has none.
my @requests = sort { $a->{body} <=> $b->{body} } $receiver->requests('t');
my @fixed = lines_of($requests[0]);
is(scalar @requests, scalar @accepted, 'each is delivered at the first attempt');

sub lines_of ($request)
{
	my @lines = @{ $request->{lines} };
	return map { $lines[2 * $_] =~ $kept_from_messages ? $lines[2 * $_] : "$lines[2 * $_]: $lines[2 * $_ + 1]" }
	  0 .. @lines / 2 - 1;
}

agrees(
	\@requests,
	sub {
		my @given = map { "$_->[0]: " . $_->[1] =~ s/\A +| +\z//gr }
		  grep { $_->[0] !~ $kept_from_messages } pairs_of($accepted[$_->{body}]);
		return join("\n", sort @fixed, @given) eq join("\n", sort { $a cmp $b } lines_of($_));
	},
	'with its own headers, and no other');

$node->finish;
done_testing();
