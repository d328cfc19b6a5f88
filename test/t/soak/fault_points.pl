# A kill at each fault point, of the process alone and of the whole server, in a build that has them.
# test/soak/points.mjs has the list.

use strict;
use warnings;

use Outbox::Soak;
use Outbox::Test;

use List::Util qw(uniq);

my @in_source = sort map { slurp_file($_) =~ /\bFAULT_POINT\("(\w+)/g } glob 'src/*/*.c src/*/*/*.c';
my $calls = () = map { slurp_file($_) =~ /\bFAULT_POINT\(/g } glob 'src/*/*.c src/*/*/*.c';
is(scalar uniq(@in_source), $calls, 'each point has a name of its own');

# A point that is never reached stalls the run, which is a violation too.
my $report = soak(PLAN => 'points');
is_deeply($report->{violations}, [], 'the guarantees hold') or diag explain $report->{violations};

my @kills = map { [split / /] } keys %{ $report->{mishaps} };
is_deeply([sort(uniq(map { $_->[2] } grep { $_->[0] eq 'server' } @kills))],
	\@in_source, 'the server was killed at every point in the source');
is_deeply(
	[sort(uniq(map { $_->[2] } grep { $_->[0] eq 'process' } @kills))],
	[grep { $_ ne 'workers_not_woken' } @in_source],
	'and the process alone, wherever it can exit by itself');
cmp_ok($report->{repeated}{batch}, '>', 0, 'the kills caused repeats where those are allowed');

sub points_in
{
	my $library = slurp_file(shift . '/saga_outbox.so');
	return [grep { $library =~ /$_/ } 'fault_reach', grep { /_/ } @in_source];
}

chomp(my $installed = `pg_config --pkglibdir`);
is_deeply(points_in($report->{library}), ['fault_reach', grep { /_/ } @in_source], 'that build has the points');
is_deeply(points_in($installed), [], 'the release build has none');

done_testing();
