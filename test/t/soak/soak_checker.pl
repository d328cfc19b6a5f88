# The soak's checker can fail.  Each of its rules is given a small history that breaks it, and the
# whole soak a product that is broken.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Soak;
use Outbox::Test;

use Cwd qw(getcwd);

my $node = Outbox::Node->launch(preload => 0, extension => 0);
my $checker = getcwd() . '/test/soak/check.sql';
my $directory = PostgreSQL::Test::Utils::tempdir();

# Rows are words, in the order of check.sql's columns.  "-" is null, and a letter alone is an id.
my %SOUND = (
	sent => ['1 A sql k -', '2 B sql k -', '3 C calm - 100', '4 D http poison -'],
	accepted => ['sql 1 A 1 10', 'sql 2 B 2 20', 'calm 1 C 3 100', 'calm 2 C 3 300'],
	undelivered => ['http D dead'],
	mishaps => ['kill 150 200'],
	transfers => ['E local 5 t completed', 'F local 7 f compensated'],
	entries => [
		'home E debit action 1 -5', 'home E credit action 2 5',
		'bank F debit action 1 -7', 'bank F debit compensation 1 7'],
	accounts => ['home 1 -5', 'home 2 5'],
	findings => []);

sub copy_text ($row)
{
	return join("\t", map { $_ eq '-' ? '\N' : /^[A-F]$/ ? $_ x 32 : $_ } split / /, $row) . "\n";
}

# The violations in the sound history once these rows have been removed from it or added to it.
sub violations (@changes)
{
	for my $table (keys %SOUND)
	{
		my %toggled = map { /^$table: (.*)/ ? ($1 => 1) : () } @changes;
		my @kept = grep { !delete $toggled{$_} } @{ $SOUND{$table} };
		unlink "$directory/$table.log";
		PostgreSQL::Test::Utils::append_to_file("$directory/$table.log",
			join '', map { copy_text($_) } @kept, keys %toggled);
	}
	my $report = decode_json($node->sql("\\cd '$directory'\n\\i '$checker'"));
	return join "\n", map { "$_->{guarantee} $_->{what}" } @{ $report->{violations} };
}

is(violations(), '', 'a sound history passes');

my @CASES = (
	['1 a message that was rolled back', 'accepted: sql 3 F 0 30'],
	['1 a committed transfer has no saga', 'transfers: A local 5 t missing'],
	['2 a message arrived whose commit', 'accepted: sql 3 F 9 30'],
	['2 a step ran for a saga', 'entries: bank A debit action 1 -5'],
	['2 a delayed message', 'accepted: calm 1 C 3 100', 'accepted: calm 1 C 3 99'],
	['3 a message neither arrived', 'accepted: sql 2 B 2 20'],
	['3 a message neither arrived', 'undelivered: http D dead'],
	['3 a message arrived with another', 'accepted: sql 2 B 2 20', 'accepted: sql 2 B 1 20'],
	['3 a message took effect twice', 'accepted: sql 3 A 1 30'],
	['3 a message was repeated', 'accepted: calm 3 C 3 400'],
	['4 a message overtook', 'accepted: sql 1 A 1 10', 'accepted: sql 3 A 1 30'],
	['4 a message overtook', 'sent: 5 E http poison -', 'accepted: http 1 E 5 30'],
	['5 a message is held up', 'accepted: sql 2 B 2 20', 'undelivered: sql B pending'],
	['6 a saga has not ended', 'transfers: A tcc 5 t confirming'],
	['6 a saga completed that', 'transfers: E local 5 t completed', 'transfers: E local 5 f completed'],
	['6 a step of a completed', 'transfers: E local 5 t completed', 'transfers: E tcc 5 t completed'],
	['6 a step of a completed', 'entries: bank E debit action 1 -5'],
	['6 a step of a compensated', 'entries: bank F debit compensation 1 7'],
	['6 a step of a compensated', 'entries: bank F debit confirm 1 0'],
	['6 a balance differs', 'accounts: home 3 1'],
	['7 crash', 'findings: 7 crash line']);
for my $case (@CASES)
{
	my ($expected, @changes) = @$case;
	like(violations(@changes), qr/\A\Q$expected\E.*\z/, "$expected: @changes");
}
$node->finish;

PostgreSQL::Test::Utils::command_ok(
	[
		'node', '--input-type=module', '--eval',
		q{import { BREAKS, edited } from './test/soak/variant.mjs';
		  Object.values(BREAKS).forEach((edit) => edited(edit));}],
	'every break still fits the source');

# This one shows whatever the timing.
my $report = soak(BREAK => 'order', KILLS => 0, MESSAGES => 2000);
ok((grep { $_->{guarantee} == 4 } @{ $report->{violations} }), "a product that reverses a key's order is found out");
is($report->{status}, 1, 'and the run fails');

done_testing();
