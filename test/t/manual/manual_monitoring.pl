# The SQL in docs/monitoring.md gives the diagrams that it shows, for the README's saga.

use strict;
use warnings;

use Outbox::Files;
use Outbox::Test;

my $node = Outbox::Node->launch;
my ($section) = slurp_file('README.md') =~ /^## Run a saga\n(.*?)^## /ms or die 'it has no saga';
$node->sql(join '', $section =~ /^```sql\n(.*?)^```/msg);

my ($access, @queries) = manual_blocks('monitoring', 'sql');
my @shown = manual_blocks('monitoring', 'mermaid');
$node->sql($access);
for my $i (0, 1)
{
	my @texts = map { s/, \+.*//gr =~ s/\n+$//r } $node->sql($queries[$i]), $shown[$i];
	is($texts[0], $texts[1], "diagram $i is as shown, but for its times");
}

$node->finish;
done_testing();
