# The SQL in README.md works, in the order that it is written.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch(extension => 0, preload => 0);
my $receiver = Outbox::Receiver->new;
my $url = $receiver->url('billing');

my $readme = slurp_file('README.md');
my $script = join '', $readme =~ /^```sql\n(.*?)^```/msg;
$script =~ s{https://billing\.example/events}{$url}g;
die 'the README has a URL that this test does not serve' if $script =~ m{://(?!127\.0\.0\.1:)};

my $printed = $node->sql("\\pset format aligned\n\\pset tuples_only off\n$script") =~ s/ +$//mgr;

like($printed, qr/outbox_wait\n-+\n t$/m, 'outbox_wait says that the message is delivered');
is($receiver->accepted('billing'), '{"order_id": 42}', 'and it is');

like($printed, qr/saga_wait\n-+\n compensated$/m, 'the saga ends compensated');
is($node->sql('TABLE stock; TABLE accounts'), "lamp|3\nacme|20", 'with nothing changed');
my ($log) = $readme =~ /^```\n( +step .*?)^```/ms or die 'the README shows no log';
like($printed, qr/\Q$log\E/, 'its log is the one shown');

$node->finish;
done_testing();
