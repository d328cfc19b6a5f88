# Durations, cursors and topic patterns against models, and the allow-list as a setting.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Fuzz;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
start_fuzzing($node);

sub sometimes_mutated ($text) { return chance(0.4) ? mutate_text($text) : $text; }
sub trimmed ($text) { return $text =~ s/\A[ \t\n\r]+|[ \t\n\r]+\z//gr }

sub random_duration
{
	my $number = sub { pick(0, 1, int rand 400, sprintf('%.3f', rand 9), -1, '1e3', '9' x rand 25) };
	my @units = qw(us ms MS s sec min m h hours d days w mon y ago);
	return sometimes_mutated(
		pick(
			join(' ', some(1, 3, sub { $number->() . pick('', ' ') . pick(@units) })),
			join(':', some(1, 3, $number)),
			pick('P', 'pt') . join('', some(1, 2, sub { $number->() . pick(qw(D H M s)) }))));
}

# The model is the type interval. A saga's deadline shows how the text was read.
my @durations = generate(2000, \&random_duration);
$node->sql(
	q{CREATE FUNCTION deadline_of(text) RETURNS numeric LANGUAGE sql AS $$
		SELECT saga_define('s', '[{"name": "a", "action": {"signal": "a"}}]', jsonb_build_object('deadline', $1));
		SELECT saga_start('s');
		SELECT extract(epoch FROM deadline - started_at) FROM saga_outbox.sagas $$});
my @read = attempts($node, 'SELECT deadline_of($1)', @durations);

# Intervals compare as if a year had 360 days, though epoch gives it 365.25.
my @model = attempts(
	$node,
	q{SELECT extract(epoch FROM i) - extract(year FROM i) * 5.25 * 86400
	  FROM CAST(upper(btrim($1, E' \t\n\r')) AS interval) i WHERE isfinite(i)},
	@durations);
for my $i (0 .. $#read)
{
	my $seconds = $model[$i]{state} eq 'ok' && $model[$i]{result} || 0;
	my $has_unit = trimmed($durations[$i]) !~ /\A[-+]?[\d.]+(e[-+]?\d+)?\z/i;
	$read[$i]{model} = $has_unit && $seconds >= 0.001 && $seconds <= 366 * 86400 ? $seconds : undef;
}
is_mixed(\@read, 'durations');
agrees(
	\@read,
	sub { $_->{model} ? $_->{state} eq 'ok' && abs($_->{result} - $_->{model}) < 1e-6 : $_->{state} eq '22023' },
	'a duration is an interval with a unit, from 1 ms to a year');

my @topics = map { join '', some(1, 6, sub { pick('a', 'a', 'b', '.', '%', '?', "\x{e9}") }) } 1 .. 40;
$node->sql(sprintf q{SELECT outbox_enqueue(t, to_jsonb(n)) FROM jsonb_array_elements_text(%s) WITH ORDINALITY e (t, n)},
	$node->literals(to_text(\@topics)));
$node->becomes('SELECT count(*) FROM outbox_read()', 40, 'the log has messages');
my $payloads = q{SELECT concat(string_agg(payload::text, ' ' ORDER BY cursor))};

my @cursors = attempts(
	$node,
	"$payloads FROM outbox_read(\$1)",
	generate(500, sub { sometimes_mutated(sprintf pick('%016x', ' %016X'), pick(int rand 50, int rand 40, ~0)) }));
is_mixed(\@cursors, 'cursors');
agrees(
	\@cursors,
	sub {
		my ($after) = map { hex } trimmed($_->{input}) =~ /\A0{14}([[:xdigit:]]{2})\z/a;
		return defined $after && $after <= 40 ? $_->{result} eq "@{[ $after + 1 .. 40 ]}" : $_->{state} eq '22023';
	},
	'a cursor is 16 hexadecimal digits that count messages');

my @patterns = attempts(
	$node,
	"$payloads FROM outbox_read(NULL, ARRAY[\$1])",
	generate(500, sub { sometimes_mutated(pick(@topics) =~ s/(.)/chance(0.4) ? '*' : $1/ger) . pick(('') x 9, "\x01") }));
is_mixed(\@patterns, 'patterns');
agrees(
	\@patterns,
	sub {
		my $pattern = trimmed($_->{input});
		return $_->{state} eq '22023' if $pattern !~ /\A[^\x00-\x1f\x7f]+\z/;
		return $_->{state} eq '22023' if $pattern =~ m{(?:\A|[./])[#>%]\z};
		my $regex = join '.*', map { quotemeta } split /\*+/, $pattern, -1;
		return $_->{result} eq join ' ', grep { $topics[$_ - 1] =~ /\A$regex\z/s } 1 .. @topics;
	},
	'a star matches any run of characters, and nothing else is special');

# test/unit/allow_list.c has the model.
my @entries = ('*.example.com', 'broker.', '10.1.0.0/16', '127.0.0.1', 'fd00::/8', '::ffff:10.0.0.1/128');
my @lists = attempts(
	$node,
	q{SELECT set_config('saga_outbox.allowed_hosts', $1, true)},
	generate(1000, sub { mutate_text(join ', ', some(1, 4, sub { pick(@entries) })) }));
is_mixed(\@lists, 'allow-lists');

$node->finish;
done_testing();
