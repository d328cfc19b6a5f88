# Keys that are slow or poisoned, with more behind them than a window holds, delay no other key.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

sub is_accepted
{
	my ($sink, $body, $name) = @_;
	return eventually(sub { scalar grep { $_ eq $body } split / /, $receiver->accepted($sink) }, 1, $name);
}

$node->sink('poisoned', 'http', url => $receiver->url('poisoned'));
$receiver->rules({ body => 1, status => 502 }, { body => 2, status => 502 });
$node->enqueue('poisoned', 1, key => 'a');
my $suspect = $node->enqueue('poisoned', 2, key => 'b');
$node->sink_shows('poisoned', 'state', 'down', 'two poisoned messages pass for an outage');
$node->becomes('SELECT count(*) FROM saga_outbox.parked', 2, 'and both come to be parked');
$node->enqueue_range('poisoned', 100, 10_000, q{'a'});
is($node->outbox_wait('poisoned', '200ms'), 'f', 'what follows them waits');
is($node->sql('SELECT count(*) FROM saga_outbox.parked'), 2, 'in the log');
$node->enqueue('poisoned', 3, key => 'good');
is_accepted('poisoned', 3, 'until there is another key to reach');
is($node->sql("SELECT outbox_discard('poisoned', '$suspect')"), 1, 'a suspect can be discarded');
$node->sql(q{SELECT outbox_drop_sink('poisoned', force => true)});

$node->http_sink('slow', $receiver);
$receiver->rules({ key => 'other' }, { delay => 500 });
$node->enqueue_range('slow', 1, 6000, 'n % 20');
$receiver->await_count('slow', accepted => 20);
is($node->sql('SELECT count(*) FROM saga_outbox.parked'), 0, 'slow keys alone are left in the log');
$node->enqueue('slow', 0, key => 'other');
is_accepted('slow', 0, 'another key gets past them');
$receiver->rules;
$node->drain('slow');

my %last;
my @overtaken = grep { my $before = $last{ $_ % 20 } // 0; ($last{ $_ % 20 } = $_) < $before }
  grep { $_ > 0 } split / /, $receiver->accepted('slow');
is_deeply([ scalar keys %last, @overtaken ], [20], 'and they keep their order');

$node->http_sink('again', $receiver, timeout => '1h');
$receiver->rules({ body => 1, fault => 'hang' }, { key => 'slow', delay => 500 });
$node->enqueue('again', 1, key => 'k');
$node->enqueue_range('again', 100, 6000, q{'slow'});
$node->enqueue('again', 2, key => 'k');
$receiver->await_count('again', accepted => 2);
$receiver->command('release');
is_accepted('again', 2, 'so does a key that was busy at the first look');

$node->finish;
done_testing();
